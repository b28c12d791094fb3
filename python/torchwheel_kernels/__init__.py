"""RMSNorm, SwiGLU and rotary embedding kernels for float32, float16 and bfloat16."""

from ._ops import cpu_instruction_set, fused_add_rmsnorm, rmsnorm, rotary_embedding, silu_and_mul

__all__ = [
    "cpu_instruction_set",
    "fused_add_rmsnorm",
    "rmsnorm",
    "rotary_embedding",
    "silu_and_mul",
]
