"""The Python side of swiglu: its function, its fake implementation and its gradient."""

import torch
from torch import Tensor

from ._loader import load_library

load_library("_C")  # registers the operators, or says why this torch cannot load them
_op = torch.ops.my_ops.swiglu.default


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """Return `silu(gate) * up`, the activation of a gated feed-forward layer, in one pass.

    The tensors have one shape, one device and one dtype: float64, float32, float16 or bfloat16.
    """
    return _op(gate, up)


@torch.library.register_fake(_op)
def _fake(gate: Tensor, up: Tensor) -> Tensor:
    """Describe the result without computing it, for torch.compile, export and the meta device."""
    torch._check(gate.device == up.device, lambda: "swiglu: gate and up must be on one device")
    torch._check(gate.shape == up.shape, lambda: "swiglu: gate and up must have one shape")
    torch._check(gate.dtype == up.dtype, lambda: "swiglu: gate and up must have one dtype")
    # The strides must be the real result's too, and empty_like would keep those of a transpose.
    return gate.new_empty(gate.shape)


def _save(ctx, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx, grad: Tensor) -> tuple[Tensor, Tensor]:
    """Made of torch's own operators, so it compiles, and has a gradient itself."""
    gate, up = ctx.saved_tensors
    sigmoid = gate.sigmoid()
    silu = gate * sigmoid
    return grad * (up * (sigmoid + silu * (1 - sigmoid))), grad * silu


torch.library.register_autograd(_op, _backward, setup_context=_save)
