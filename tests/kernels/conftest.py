"""Runs each test on each set of kernels that this machine can run."""

import gc
import os
import platform
from functools import partial

import pytest
import torch

import torchwheel_kernels as kernels

VECTOR_SETS = {"x86_64": ["avx2", "avx512"], "aarch64": ["neon"]}
WIDEST = kernels.cpu_instruction_set()
use_instruction_set = torch.ops.torchwheel_kernels._use_cpu_instruction_set


def why_no_cuda():
    if not torch._C._dispatch_has_kernel_for_dispatch_key("torchwheel_kernels::rmsnorm", "CUDA"):
        return "this wheel has no CUDA kernels"
    return None if torch.cuda.is_available() else "there is no GPU"


def pytest_sessionstart():
    gc.disable()  # searching torch's objects for cycles would take a third of the run
    if os.environ.get("TORCHWHEEL_KERNELS_REQUIRE_GPU") == "1" and (reason := why_no_cuda()):
        pytest.exit(f"TORCHWHEEL_KERNELS_REQUIRE_GPU is set, but {reason}", returncode=1)


def pytest_sessionfinish():
    gc.freeze()  # pytest and Python both search once more on their way out


@pytest.fixture(autouse=True)
def _seed():
    torch.default_generator.manual_seed(0)


@pytest.fixture
def gpu():
    if reason := why_no_cuda():
        pytest.skip(reason)
    torch.cuda.manual_seed_all(0)
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each device, for behaviour that does not depend on the instruction set."""
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture(params=["baseline", *VECTOR_SETS.get(platform.machine(), []), "cuda"])
def kernel_device(request):
    """A device for each set of kernels, with that set in use."""
    if request.param == "cuda":
        yield request.getfixturevalue("gpu")
        return
    if not use_instruction_set(request.param):
        pytest.skip(f"this CPU lacks {request.param}")
    assert kernels.cpu_instruction_set() == request.param
    yield "cpu"
    use_instruction_set(WIDEST)


@pytest.fixture(params=["float32", "float16", "bfloat16"])
def dtype(request):
    return getattr(torch, request.param)


@pytest.fixture
def randn(kernel_device, dtype):
    """Makes random tensors, for each set of kernels and each dtype."""
    return partial(torch.randn, device=kernel_device, dtype=dtype)
