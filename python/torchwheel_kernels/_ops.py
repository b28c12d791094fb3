"""Loads the library, and gives its ops typed signatures."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from . import _autograd, _fake
from ._loader import load_library

load_library("_C")

# The registrations last as long as this object does.
_library = torch.library.Library("torchwheel_kernels", "FRAGMENT")  # type: ignore[no-untyped-call, unused-ignore]
_fake.register(_library)
_autograd.register(_library)

_ops = torch.ops.torchwheel_kernels
_T = TypeVar("_T")
_OUT_OF_MEMORY = "torchwheel_kernels: out of memory"  # as csrc/operand.h words it


def _call(op: Callable[..., _T], *arguments: object) -> _T:
    """The stable ABI passes on no exception of torch's, and callers retry on this one."""
    try:
        return op(*arguments)
    except RuntimeError as error:
        if str(error).startswith(_OUT_OF_MEMORY):
            raise torch.OutOfMemoryError(str(error)) from None
        raise


def rmsnorm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    """Return `x / sqrt(mean(x**2) + eps) * weight`, with the mean over the last dimension."""
    out: Tensor = _call(_ops.rmsnorm.default, x, weight, eps)
    return out


def fused_add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6) -> None:
    """In place, do `residual += x` and then `x = rmsnorm(residual, weight, eps)`."""
    _call(_ops.fused_add_rmsnorm.default, x, residual, weight, eps)


def silu_and_mul(x: Tensor) -> Tensor:
    """Return `silu(gate) * up`, where these are the two halves of the last dimension."""
    out: Tensor = _call(_ops.silu_and_mul.default, x)
    return out


def rotary_embedding(  # noqa: PLR0913, PLR0917 - the signature that inference engines know
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool = True,  # noqa: FBT001, FBT002
) -> None:
    """In place, rotate each head of `query` and `key` by the angles of its token's position.

    Args:
        positions: int64 indices into `cos_sin_cache`, one for each token, in any shape.
        query: `[*positions.shape, heads * head_size]` or `[*positions.shape, heads, head_size]`.
        key: like `query`, with any number of heads.
        head_size: the length of a head, of which the first `rotary_dim` elements are rotated.
        cos_sin_cache: `[max_position, rotary_dim]`; each row has the cosines, then the sines.
        is_neox: pair element `i` with `i + rotary_dim / 2`, rather than `2i` with `2i + 1`.

    """
    _call(_ops.rotary_embedding.default, positions, query, key, head_size, cos_sin_cache, is_neox)


def cpu_instruction_set() -> str:
    """Return which CPU kernels run on this machine: "avx512", "avx2", "neon" or "baseline"."""
    name: str = _ops.cpu_instruction_set.default()
    return name
