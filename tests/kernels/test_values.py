"""The numbers that each set of kernels gives, over sizes and special values."""

import math

import pytest
import torch
from reference import (
    assert_close,
    assert_equal,
    check_fused_add_rmsnorm,
    check_rmsnorm,
    check_rotary_embedding,
    check_silu_and_mul,
    rmsnorm,
    silu_and_mul,
)

import torchwheel_kernels as kernels

SHAPES = [
    *[(3, width) for width in (1, 3, 8, 15, 16, 17, 64, 101)],  # either side of a vector
    (24,),
    (2, 3, 40),
    (67, 520),  # several threads
    (2, 8192 + 72),  # more than a block of the sum, or than a GPU block has threads
    (0, 8),
    (3, 0),
    (2, 0, 8),
]
SPECIAL = [0.0, -0.0, 1e-7, -20.0, 20.0, -88.5, 88.5, -200.0, 6e4, math.inf, -math.inf, math.nan]


def test_rmsnorm(randn):
    for shape in SHAPES:
        check_rmsnorm(randn(shape), randn(shape[-1]))


def test_fused_add_rmsnorm(randn):
    for shape in SHAPES:
        check_fused_add_rmsnorm(randn(shape), randn(shape), randn(shape[-1]))


def test_silu_and_mul(randn):
    for *rows, width in SHAPES:
        check_silu_and_mul(3 * randn(*rows, 2 * width))


@pytest.mark.parametrize("is_neox", [True, False])
def test_rotary_embedding(randn, is_neox):
    for tokens, query_heads, key_heads, head_size, rotary_dim in [
        *[((3,), 2, 1, size, size) for size in (2, 6, 16, 18, 32, 62, 80)],
        ((40,), 17, 2, 128, 128),
        ((2, 3), 2, 2, 45, 20),
        ((), 2, 1, 8, 8),
        ((3,), 2, 0, 8, 8),
        ((3,), 2, 1, 8, 0),
        ((0,), 2, 1, 8, 8),
    ]:
        cache = randn(11, rotary_dim)
        positions = torch.randint(11, tokens, device=cache.device)
        query, key = randn(*tokens, query_heads * head_size), randn(*tokens, key_heads, head_size)
        check_rotary_embedding(positions, query, key, head_size, cache, is_neox)


def test_eps(randn):
    check_rmsnorm(randn(2, 9), randn(9), 0.5)
    check_fused_add_rmsnorm(randn(2, 9), randn(2, 9), randn(9), 0.5)
    check_rmsnorm(0 * randn(2, 9), randn(9))
    check_rmsnorm(0 * randn(2, 9), randn(9), 0.0)


def test_special_values_stay_in_their_row(randn):
    x = randn(len(SPECIAL), 21)
    x[:, 3] = torch.tensor(SPECIAL)
    check_rmsnorm(x, randn(21))
    check_fused_add_rmsnorm(x, x.flip(0), randn(21))


def test_special_values_stay_in_their_element(randn):
    values = randn(1).new_tensor(SPECIAL)
    every_pair = torch.cartesian_prod(values, values)
    x = every_pair.T.flatten()
    # In float32, where silu(-200) is zero and its product with infinity is NaN.
    assert_close(kernels.silu_and_mul(x), silu_and_mul(x, torch.float32))

    positions = torch.tensor(0, device=values.device)
    cache = values.new_tensor([[0.5, -0.25]])
    check_rotary_embedding(positions, every_pair, every_pair.flip(0), 2, cache)


def test_silu_is_accurate_where_it_is_tiny(kernel_device):
    gate = torch.linspace(-88, 88, 4001, device=kernel_device)
    x = torch.cat([gate, torch.ones_like(gate)])
    torch.testing.assert_close(kernels.silu_and_mul(x), silu_and_mul(x), rtol=1e-6, atol=0)


def test_a_long_row_is_summed_accurately(kernel_device):
    x = torch.full((1 << 19,), 1.1, device=kernel_device)
    weight = torch.ones_like(x)
    assert_close(kernels.rmsnorm(x, weight), rmsnorm(x, weight))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_16_bit_value_converts_and_rounds_as_in_torch(kernel_device, dtype):
    values = torch.arange(-(1 << 15), 1 << 15, device=kernel_device).short().view(dtype)
    # Zero, ties, and sums that overflow or cancel.
    addends = [torch.zeros_like(values), values.roll(1), values.roll(1 << 10), -values.roll(3)]
    x, residual = torch.stack(addends), values.repeat(len(addends), 1)
    total = x + residual
    kernels.fused_add_rmsnorm(x, residual, torch.ones_like(values))
    assert_equal(residual, total)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("width", [3, 67])  # the end of a row has code of its own
def test_every_op_rounds_a_tie_to_even(kernel_device, dtype, width):
    steps = torch.arange(1, width + 1, device=kernel_device)
    values = (1 + steps * torch.finfo(dtype).eps).to(dtype)
    expected = (0.75 * values.double()).to(dtype)  # every other one is a tie

    def full(value):
        return torch.full_like(values, value)

    # In float32 each of these multiplies by exactly 0.75.
    assert_equal(kernels.rmsnorm(full(1.5), values, 4 - 1.5**2), expected)
    kernels.fused_add_rmsnorm(x := full(1), full(0.5), values, 4 - 1.5**2)
    assert_equal(x, expected)
    assert_equal(kernels.silu_and_mul(torch.cat([full(48), values / 64])), expected)
    cache = torch.cat([full(0.75), full(0)])[None]
    for is_neox in (True, False):
        query, key = values.repeat(2), values.repeat(2)
        kernels.rotary_embedding(steps[0] - 1, query, key, 2 * width, cache, is_neox)
        assert_equal([query, key], [expected.repeat(2)] * 2)
