"""The choice among the CPU kernels."""

import platform
from pathlib import Path

import pytest
import torch

import torchwheel_kernels as kernels

IS_ARM = platform.machine() == "aarch64"
AVX2 = {"avx2", "fma", "f16c"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}


def test_the_widest_that_linux_reports_is_chosen():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    widest = "avx512" if flags >= AVX512 else "avx2" if flags >= AVX2 else "baseline"
    # Every aarch64 has NEON, and an emulator may pass on the flags of the machine beneath it.
    assert kernels.cpu_instruction_set() == ("neon" if IS_ARM else widest)


@pytest.mark.parametrize("name", ["mmx", "avx2" if IS_ARM else "neon"])
def test_an_unknown_one_is_not_used(name):
    before = kernels.cpu_instruction_set()
    assert not torch.ops.torchwheel_kernels._use_cpu_instruction_set(name)
    assert kernels.cpu_instruction_set() == before
