"""Keeps autograd right: gradients for the ops that allocate, guards for those that write in place.

This is in Python because the stable ABI cannot see `requires_grad` or a version counter. None of
it runs under `torch.inference_mode()`, for tensors that were made there.
"""

from typing import Protocol, cast

import torch
from torch import Tensor


class _Context(Protocol):
    """What autograd carries from a call to its backward pass."""

    eps: float
    saved_tensors: tuple[Tensor, ...]

    def save_for_backward(self, *tensors: Tensor) -> None: ...


def _save_rmsnorm(ctx: _Context, inputs: tuple[Tensor, Tensor, float], output: Tensor) -> None:
    del output
    x, weight, ctx.eps = inputs
    ctx.save_for_backward(x, weight)


def _rmsnorm_backward(ctx: _Context, grad: Tensor) -> tuple[Tensor, Tensor, None]:
    x, weight = (saved.float() for saved in ctx.saved_tensors)
    scale = torch.rsqrt(x.square().mean(-1, keepdim=True) + ctx.eps)
    normed = x * scale
    weighted = grad * weight
    grad_x = scale * (weighted - normed * (weighted * normed).mean(-1, keepdim=True))
    grad_weight = (grad * normed).sum_to_size(weight.shape)
    return grad_x.to(grad.dtype), grad_weight.to(grad.dtype), None


def _save_silu_and_mul(ctx: _Context, inputs: tuple[Tensor], output: Tensor) -> None:
    del output
    ctx.save_for_backward(*inputs)


def _silu_and_mul_backward(ctx: _Context, grad: Tensor) -> Tensor:
    gate, up = ctx.saved_tensors[0].float().tensor_split(2, dim=-1)
    sigmoid = torch.sigmoid(gate)
    grad_gate = grad * up * sigmoid * (1 + gate * (1 - sigmoid))
    return torch.cat([grad_gate, grad * gate * sigmoid], dim=-1).to(grad.dtype)


def _guard_in_place(library: torch.library.Library, name: str, written: slice) -> None:
    """Make an op refuse tensors that need a gradient, and tell autograd what it has changed."""
    op = getattr(getattr(torch.ops, library.ns), name).default
    # As torch.library.custom_op does; there is no public name for this.
    later_keys = torch._C._after_ADInplaceOrView_keyset  # noqa: SLF001

    def guarded(keyset: torch.DispatchKeySet, *arguments: object) -> None:
        if torch.is_grad_enabled() and any(getattr(a, "requires_grad", False) for a in arguments):
            message = (
                f"{name} works in place and has no gradient, but an argument requires one. "
                "Call it under torch.no_grad() or torch.inference_mode()."
            )
            raise RuntimeError(message)
        op.redispatch(keyset & later_keys, *arguments)
        torch.autograd.graph.increment_version(cast("tuple[Tensor, ...]", arguments[written]))

    library.impl(name, guarded, "ADInplaceOrView", with_keyset=True)  # type: ignore[no-untyped-call, unused-ignore]


def register(library: torch.library.Library) -> None:
    """Give each op its gradient or its guard."""
    torch.library.register_autograd(
        f"{library.ns}::rmsnorm", _rmsnorm_backward, setup_context=_save_rmsnorm, lib=library
    )
    torch.library.register_autograd(
        f"{library.ns}::silu_and_mul",
        _silu_and_mul_backward,
        setup_context=_save_silu_and_mul,
        lib=library,
    )
    _guard_in_place(library, "fused_add_rmsnorm", written=slice(0, 2))
    _guard_in_place(library, "rotary_embedding", written=slice(1, 3))
