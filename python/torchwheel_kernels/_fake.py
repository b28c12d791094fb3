"""What each op returns, without computing it: for torch.compile, export and the meta device."""

import torch
from torch import Tensor


def _check_devices(op: str, *arguments: object) -> None:
    # One meta tensor among real ones sends a call here, where it must not pass for having run.
    devices = {str(argument.device) for argument in arguments if isinstance(argument, Tensor)}
    if len(devices) > 1:
        message = f"{op}: the tensors must be on one device, not on {' and '.join(sorted(devices))}"
        raise RuntimeError(message)


def _rmsnorm(x: Tensor, weight: Tensor, _eps: float = 1e-6) -> Tensor:
    _check_devices("rmsnorm", x, weight)
    return x.new_empty(x.shape)


def _fused_add_rmsnorm(*arguments: object) -> None:
    _check_devices("fused_add_rmsnorm", *arguments)


def _silu_and_mul(x: Tensor) -> Tensor:
    return x.new_empty((*x.shape[:-1], x.shape[-1] // 2))


def _rotary_embedding(*arguments: object) -> None:
    _check_devices("rotary_embedding", *arguments)


def register(library: torch.library.Library) -> None:
    """Give each op its fake kernel."""
    torch.library.register_fake(f"{library.ns}::rmsnorm", _rmsnorm, lib=library)
    torch.library.register_fake(f"{library.ns}::fused_add_rmsnorm", _fused_add_rmsnorm, lib=library)
    torch.library.register_fake(f"{library.ns}::silu_and_mul", _silu_and_mul, lib=library)
    torch.library.register_fake(f"{library.ns}::rotary_embedding", _rotary_embedding, lib=library)
