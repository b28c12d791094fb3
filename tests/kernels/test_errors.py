"""Bad arguments get a message that names them, and change nothing."""

import math

import pytest
import torch
from reference import assert_equal, sample_arguments

import torchwheel_kernels as kernels

# The op, the argument, what is done to it, and a part of the message.
CASES = [
    ("rmsnorm", "x", torch.Tensor.double, "x must be float32, float16 or bfloat16, not Double"),
    ("rmsnorm", "x", lambda t: t[0, 0], "x must have at least one dimension"),
    ("rmsnorm", "weight", torch.Tensor.half, "weight has dtype Half but x has dtype Float"),
    ("rmsnorm", "weight", lambda t: t[1:], "shape [16], the last dimension of x, not [15]"),
    ("rmsnorm", "weight", lambda t: t[None], "not [1, 16]"),
    ("rmsnorm", "weight", lambda t: t[0], "not []"),
    ("rmsnorm", "weight", lambda t: t.to("meta"), "must be on one device"),
    ("rmsnorm", "eps", lambda _: -1.0, "eps must be zero or more, not -1"),
    ("rmsnorm", "eps", lambda _: math.nan, "eps must be zero or more"),
    ("fused_add_rmsnorm", "residual", lambda t: t[:1], "the shape of x, [3, 16], not [1, 16]"),
    ("fused_add_rmsnorm", "residual", torch.Tensor.bfloat16, "residual has dtype BFloat16"),
    ("fused_add_rmsnorm", "weight", lambda t: t[1:], "weight must have shape [16]"),
    ("fused_add_rmsnorm", "weight", lambda t: t.to("meta"), "must be on one device"),
    ("silu_and_mul", "x", lambda t: t[:, 1:], "the last dimension of x must be even, not 15"),
    ("silu_and_mul", "x", torch.Tensor.int, "not Int"),
    ("silu_and_mul", "x", lambda t: t[0, 0], "x must have at least one dimension"),
    ("rotary_embedding", "positions", torch.Tensor.int, "positions must be int64, not Int"),
    ("rotary_embedding", "positions", lambda t: t[1:], "the shape of positions, [2], followed"),
    ("rotary_embedding", "positions", lambda t: t.to("meta"), "must be on one device"),
    ("rotary_embedding", "query", lambda t: t[:, 1:], "[heads * 8] or [heads, 8], not [3, 15]"),
    ("rotary_embedding", "query", lambda t: t[0, 0], "query must have the shape of positions"),
    ("rotary_embedding", "key", lambda t: t.view(3, 4, 4), "key must have the shape of positions"),
    ("rotary_embedding", "key", torch.Tensor.half, "key has dtype Half but query has dtype Float"),
    ("rotary_embedding", "head_size", lambda _: 0, "head_size must be positive, not 0"),
    ("rotary_embedding", "head_size", lambda _: 4, "even and at most 4, not [8, 8]"),
    ("rotary_embedding", "cos_sin_cache", lambda t: t[:, 1:], "even and at most 8, not [8, 7]"),
    ("rotary_embedding", "cos_sin_cache", lambda t: t[0], "[max_position, rotary_dim]"),
    ("rotary_embedding", "cos_sin_cache", torch.Tensor.half, "cos_sin_cache has dtype Half"),
]


@pytest.mark.parametrize(("op", "name", "spoil", "message"), CASES)
def test_bad_argument(device, op, name, spoil, message):
    arguments = sample_arguments(op, device)
    arguments[name] = spoil(arguments.get(name))
    with pytest.raises(RuntimeError, match=f"^{op}: ") as raised:
        getattr(kernels, op)(**arguments)
    assert message in str(raised.value)


@pytest.mark.parametrize("position", [-1, 8, 1 << 40])
def test_a_position_out_of_range_changes_nothing_on_the_cpu(position):
    arguments = sample_arguments("rotary_embedding", "cpu")
    arguments["positions"][-1] = position
    before = arguments["query"].clone()
    with pytest.raises(RuntimeError, match=f"position {position} is out of range .* of 8 rows"):
        kernels.rotary_embedding(**arguments)
    assert_equal(arguments["query"], before)


def test_running_out_of_memory_raises_torchs_own_error(device):
    x = torch.ones(1, 8, device=device).expand(1 << 44, 8)
    with pytest.raises(torch.OutOfMemoryError, match="a tensor like x"):
        kernels.rmsnorm(x, torch.ones(8, device=device))
