"""Gradients are right, or refused."""

import pytest
import reference
import torch
from reference import assert_close, sample_arguments

import torchwheel_kernels as kernels

WRITTEN = {"fused_add_rmsnorm": ["x", "residual"], "rotary_embedding": ["query", "key"]}


@pytest.mark.parametrize("op", ["rmsnorm", "silu_and_mul"])
@pytest.mark.parametrize("tokens", [3, 0])
def test_gradients_match_pytorch(device, dtype, op, tokens):
    inputs = [t.to(dtype).requires_grad_() for t in sample_arguments(op, device, tokens).values()]
    ours, plain = getattr(kernels, op)(*inputs), getattr(reference, op)(*inputs)
    grad = torch.randn_like(ours)
    assert_close(torch.autograd.grad(ours, inputs, grad), torch.autograd.grad(plain, inputs, grad))


@pytest.mark.parametrize(
    ("op", "name"),
    [("fused_add_rmsnorm", "x"), ("fused_add_rmsnorm", "weight"), ("rotary_embedding", "key")],
)
def test_in_place_ops_refuse_to_lose_a_gradient(device, op, name):
    arguments = sample_arguments(op, device)
    arguments[name].requires_grad_()
    with pytest.raises(RuntimeError, match=f"{op} works in place and has no gradient"):
        getattr(kernels, op)(**arguments)
    for mode in (torch.no_grad, torch.inference_mode):
        written = arguments[WRITTEN[op][0]]
        before = written.clone()
        with mode():
            getattr(kernels, op)(**arguments)
        assert not torch.equal(written, before)


@pytest.mark.parametrize("op", WRITTEN)
def test_backward_notices_a_saved_tensor_that_was_overwritten(device, op):
    arguments = sample_arguments(op, device)
    scale = torch.ones((), device=device, requires_grad=True)
    losses = {name: (scale * t).sum() for name, t in arguments.items() if torch.is_tensor(t)}
    getattr(kernels, op)(**arguments)
    for name in WRITTEN[op]:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            losses.pop(name).backward()
    for loss in losses.values():
        loss.backward()


def test_inference_tensors_can_be_written(device):
    weight = torch.nn.Parameter(torch.randn(16, device=device))
    with torch.inference_mode():
        x, residual, _ = sample_arguments("fused_add_rmsnorm", device).values()
        reference.check_fused_add_rmsnorm(x, residual, weight)
