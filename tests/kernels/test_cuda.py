"""What only a GPU can get wrong: streams, devices, graphs, grids and 64-bit indices."""

import subprocess
import sys

import pytest
import torch
from reference import assert_close, check_rmsnorm, rmsnorm, sample_arguments

import torchwheel_kernels as kernels

OUT_OF_RANGE = """
import torch, torchwheel_kernels
query, key, cache = torch.ones(3, 1, 8, device="cuda")
torchwheel_kernels.rotary_embedding(torch.tensor([1], device="cuda"), query, key, 8, cache)
torch.cuda.synchronize()
"""


def test_a_graph_captures_the_launch(gpu):
    # Capture sees only the current stream, so this fails for a launch on any other.
    x, weight = sample_arguments("rmsnorm", gpu).values()
    kernels.rmsnorm(x, weight)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = kernels.rmsnorm(x, weight)
    x.normal_()
    graph.replay()
    assert_close(out, rmsnorm(x, weight))


def test_a_device_other_than_the_current_one(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    with torch.cuda.device(0):
        check_rmsnorm(*sample_arguments("rmsnorm", f"{gpu}:1").values())
        assert torch.cuda.current_device() == 0


def test_mixed_devices_are_refused(gpu):
    x, weight = sample_arguments("rmsnorm", gpu).values()
    with pytest.raises(RuntimeError, match="weight is on cpu but x is on cuda:"):
        kernels.rmsnorm(x, weight.cpu())


def test_more_rows_than_blocks(gpu):
    check_rmsnorm(torch.randn((1 << 20) + 3, 4, device=gpu), torch.randn(4, device=gpu))


def test_offsets_beyond_32_bits(gpu):
    stride = 1 << 30
    if torch.cuda.mem_get_info()[0] < 5 * stride:
        pytest.skip("needs 5 GiB of GPU memory")
    x = torch.empty_strided((3, 64), (stride, 1), dtype=torch.float16, device=gpu).normal_()
    check_rmsnorm(x, x.new_ones(64))


@pytest.mark.usefixtures("gpu")
def test_a_position_out_of_range_asserts_on_the_device():
    # In a process of its own, since CUDA is of no use afterwards.
    command = [sys.executable, "-c", OUT_OF_RANGE]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "device-side assert" in result.stderr
