"""Strided, misaligned and overlapping tensors."""

import itertools

import pytest
import torch
from reference import (
    assert_equal,
    check_fused_add_rmsnorm,
    check_rmsnorm,
    check_rotary_embedding,
    check_silu_and_mul,
)

import torchwheel_kernels as kernels

# Each takes a [4, 3, width] view of a [8, 8, 128] tensor.
VIEWS = {
    "padded rows": lambda t, width: t[:2].flatten(0, 1)[:12, :width].unflatten(0, (4, 3)),
    "misaligned": lambda t, width: t.flatten()[1 : 1 + 12 * width].view(4, 3, width),
    "padded twice": lambda t, width: t[::2, 1:4, 3 : 3 + width],
    "every other column": lambda t, width: t[:4, :3, : 2 * width : 2],
    "permuted": lambda t, width: t[:3, :4, :width].transpose(0, 1),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_are_computed_and_their_surroundings_kept(randn, view):
    for width in (32, 38):
        bases = randn(2, 8, 8, 128)
        before = bases.clone()
        a, b = (view(base, width) for base in bases)
        weight = view(randn(8, 8, 128), width)[1, 1]
        cache = view(randn(8, 8, 128), width)[0]
        positions = torch.randint(3, (4, 6), device=a.device)[:, ::2]

        check_rmsnorm(a, weight)
        check_silu_and_mul(a)
        check_fused_add_rmsnorm(a, b, weight)
        check_rotary_embedding(positions, a, b, width, cache)
        check_rotary_embedding(positions[:, 0], a, b, width, cache, is_neox=False)

        for base in [*bases, *before]:
            view(base, width).zero_()
        assert_equal(bases, before)


def test_expanded_inputs_can_be_read(randn):
    check_rmsnorm(randn(1, 24).expand(5, 24), randn(1).expand(24))
    check_silu_and_mul(randn(5, 1).expand(5, 24))
    cache = randn(1, 8).expand(4, 8)
    positions = torch.tensor(3, device=cache.device).expand(5)
    check_rotary_embedding(positions, randn(5, 16), randn(5, 8), 8, cache)


def test_query_and_key_can_be_parts_of_one_projection(randn):
    cache = randn(5, 8)
    positions = torch.arange(5, device=cache.device)
    by_token = randn(5, 48).split([32, 8, 8], dim=-1)
    by_head = randn(5, 2, 24).chunk(3, dim=-1)
    for query, key, value in (by_token, by_head):
        before = value.clone()
        check_rotary_embedding(positions, query, key, 8, cache)
        assert_equal(value, before)


def test_overlap_is_refused(device):
    x, other = torch.randn(2, 4, 8, device=device)
    weight, positions = torch.randn(8, device=device), torch.arange(4, device=device)
    with pytest.raises(RuntimeError, match="x is written in place, but may share memory with res"):
        kernels.fused_add_rmsnorm(x, x, weight)
    with pytest.raises(RuntimeError, match=r"residual is written .* share memory with weight"):
        kernels.fused_add_rmsnorm(x, other, other[3])
    with pytest.raises(RuntimeError, match=r"residual is written .* elements may share memory"):
        kernels.fused_add_rmsnorm(x, other[0].expand(4, 8), weight)
    with pytest.raises(RuntimeError, match=r"query is written .* share memory with key"):
        kernels.rotary_embedding(positions, x[:, :4], x[:, 2:6], 4, other[:, :4])
    with pytest.raises(RuntimeError, match=r"key is written .* share memory with cos_sin_cache"):
        kernels.rotary_embedding(positions, x, other, 8, other)


def test_no_overlapping_strides_get_through():
    storage, weight = torch.ones(64), torch.ones(2)
    layouts = list(itertools.product([(2, 1), (1, 1), (4, 1), (5, 2), (1, 6), (6, 3)], range(5)))
    accepted = 0
    for pair in itertools.product(layouts, repeat=2):
        x, residual = (storage.as_strided((3, 2), strides, offset) for strides, offset in pair)
        try:
            kernels.fused_add_rmsnorm(x, residual, weight)
        except RuntimeError:
            continue
        accepted += 1
        cells = {
            at + i * row + j * col for (row, col), at in pair for i in range(3) for j in (0, 1)
        }
        assert len(cells) == 12, pair
    assert accepted > 0
