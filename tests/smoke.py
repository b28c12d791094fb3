"""Runs each op of the installed wheel against plain PyTorch. Needs nothing but torch."""

import os
from functools import partial

import torch
from torch.nn import functional

import torchwheel_kernels as kernels

OPS = ("rmsnorm", "fused_add_rmsnorm", "silu_and_mul", "rotary_embedding")
# Enough rows for several threads, and widths that end in a part of a vector.
ROWS, HEADS, HEAD_SIZE = 80, 7, 38
WIDTH = HEADS * HEAD_SIZE
TOLERANCES = {torch.float32: 1.3e-6, torch.float16: 1e-3, torch.bfloat16: 1.6e-2}


def expect(actual: torch.Tensor, exact: torch.Tensor) -> None:
    # Not torch.testing.assert_close, whose imports take longer than all the rest of this script.
    assert actual.shape == exact.shape
    close = torch.isclose(actual, exact.to(actual.dtype), rtol=TOLERANCES[actual.dtype], atol=1e-5)
    assert close.all(), f"{actual.dtype} is off by up to {(actual - exact).abs().max()}"


def check_ops(device: str, dtype: torch.dtype) -> None:
    randn = partial(torch.randn, device=device, dtype=dtype)
    x, residual, weight = randn(ROWS, WIDTH), randn(ROWS, WIDTH), randn(WIDTH)

    def rmsnorm(rows: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(rows.float(), [WIDTH], weight.float(), eps=1e-6)

    expect(kernels.rmsnorm(x, weight), rmsnorm(x))

    gate, up = x.float().chunk(2, dim=-1)
    expect(kernels.silu_and_mul(x), functional.silu(gate) * up)

    total = x + residual
    kernels.fused_add_rmsnorm(x, residual, weight)
    expect(residual, total)
    expect(x, rmsnorm(total))

    positions, cache = torch.randperm(ROWS, device=device), randn(ROWS, HEAD_SIZE)
    cos, sin = cache[positions, None].float().chunk(2, dim=-1)
    both = randn(ROWS, HEADS, HEAD_SIZE)
    first, second = both.float().chunk(2, dim=-1)
    rotated = torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)
    kernels.rotary_embedding(positions, both[:, 2:], both[:, :2], HEAD_SIZE, cache)
    expect(both, rotated)


def has_cuda_kernel(op: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(f"torchwheel_kernels::{op}", "CUDA")


def main() -> None:
    target = os.environ.get("TORCHWHEEL_TARGET")
    with_cuda = target != "cpu" if target else has_cuda_kernel(OPS[0])
    for op in OPS:
        assert has_cuda_kernel(op) == with_cuda, f"{op}: a CUDA kernel is expected: {with_cuda}"

    devices = ["cpu", "cuda"] if with_cuda and torch.cuda.is_available() else ["cpu"]
    torch.manual_seed(0)
    for device in devices:
        for dtype in TOLERANCES:
            check_ops(device, dtype)
    print(f"Every op matches PyTorch on {' and '.join(devices)} ({kernels.cpu_instruction_set()}).")


if __name__ == "__main__":
    main()
