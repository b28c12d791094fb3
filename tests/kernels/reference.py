"""The ops in plain PyTorch, in float64 and rounded once, and checks of the kernels against them."""

import torch
from torch.nn import functional

import torchwheel_kernels as kernels

OPS = ("rmsnorm", "fused_add_rmsnorm", "silu_and_mul", "rotary_embedding")


def rmsnorm(x, weight, eps=1e-6):
    # Not torch's rms_norm: on CUDA it uses Welford's method, which makes NaN of a row with an inf.
    wide = x.double()
    scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)
    return (wide * scale * weight.double()).to(x.dtype)


def silu_and_mul(x, precision=torch.float64):
    gate, up = x.to(precision).tensor_split(2, dim=-1)
    return (functional.silu(gate) * up).to(x.dtype)


def rotated(positions, heads, head_size, cache, is_neox):
    cos, sin = cache[positions].double().unsqueeze(-2).tensor_split(2, dim=-1)
    pairs = cos.shape[-1]
    count = heads.shape[positions.dim() :].numel() // head_size
    out = heads.double().reshape(*positions.shape, count, head_size)
    if is_neox:
        x, y = out[..., :pairs], out[..., pairs : 2 * pairs]
    else:
        x, y = out[..., 0 : 2 * pairs : 2], out[..., 1 : 2 * pairs : 2]
    x[...], y[...] = x * cos - y * sin, y * cos + x * sin
    return out.reshape(heads.shape).to(heads.dtype)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, equal_nan=True)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def check_rmsnorm(x, weight, *eps):
    before = x.clone()
    out = kernels.rmsnorm(x, weight, *eps)
    assert_close(out, rmsnorm(before, weight, *eps))
    assert_equal(x, before)
    assert out.is_contiguous()


def check_fused_add_rmsnorm(x, residual, weight, *eps):
    total = x + residual
    kernels.fused_add_rmsnorm(x, residual, weight, *eps)
    assert_equal(residual, total)
    assert_close(x, rmsnorm(total, weight, *eps))


def check_silu_and_mul(x):
    before = x.clone()
    out = kernels.silu_and_mul(x)
    assert_close(out, silu_and_mul(before))
    assert_equal(x, before)
    assert out.is_contiguous()


def check_rotary_embedding(positions, query, key, head_size, cache, is_neox=True):
    expected = [rotated(positions, heads, head_size, cache, is_neox) for heads in (query, key)]
    kernels.rotary_embedding(positions, query, key, head_size, cache, is_neox)
    assert_close([query, key], expected)


def sample_arguments(op, device, tokens=3):
    """Small valid arguments, by name and in order."""
    x, other, weight, cache = (
        torch.randn(shape, device=device) for shape in [(tokens, 16), (tokens, 16), (16,), (8, 8)]
    )
    return {
        "rmsnorm": {"x": x, "weight": weight},
        "fused_add_rmsnorm": {"x": x, "residual": other, "weight": weight},
        "silu_and_mul": {"x": x},
        "rotary_embedding": {
            "positions": torch.arange(1, tokens + 1, device=device),
            "query": x,
            "key": other,
            "head_size": 8,
            "cos_sin_cache": cache,
        },
    }[op]
