"""The ops keep the promises of their schemas and fake kernels."""

import copy

import pytest
import torch
from reference import OPS, assert_equal, sample_arguments

import torchwheel_kernels as kernels


@pytest.mark.parametrize("op", OPS)
def test_opcheck(device, op):
    arguments = tuple(sample_arguments(op, device).values())
    if op in {"rmsnorm", "silu_and_mul"}:
        # Transposed in memory, where a fake kernel could get the strides of the result wrong.
        arguments = tuple(t.t().contiguous().t().requires_grad_() for t in arguments)
    torch.library.opcheck(getattr(torch.ops.torchwheel_kernels, op).default, arguments)


def layer(x, residual, weight, positions, cache):
    kernels.fused_add_rmsnorm(x, residual, weight)
    query, key = kernels.rmsnorm(x, weight), x + 1
    kernels.rotary_embedding(positions, query, key, 8, cache, is_neox=False)
    return kernels.silu_and_mul(query + key)


def test_one_compiled_graph_serves_any_number_of_tokens(device):
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for tokens, stance in [(3, "default"), (5, "fail_on_recompile")]:
        rotary = sample_arguments("rotary_embedding", device, tokens)
        norm = sample_arguments("fused_add_rmsnorm", device, tokens)
        inputs = [*norm.values(), rotary["positions"], rotary["cos_sin_cache"]]
        copies = copy.deepcopy(inputs)
        with torch.compiler.set_stance(stance):
            assert_equal(compiled(*inputs), layer(*copies))
        assert_equal(inputs, copies)
