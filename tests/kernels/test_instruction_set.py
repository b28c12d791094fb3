"""The choice among the CPU kernels."""

from pathlib import Path

import torch

import torchwheel_kernels as kernels

AVX2 = {"avx2", "fma", "f16c"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}


def test_the_widest_that_linux_reports_is_chosen():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    widest = "avx512" if flags >= AVX512 else "avx2" if flags >= AVX2 else "baseline"
    assert kernels.cpu_instruction_set() == widest


def test_an_unknown_one_is_not_used():
    before = kernels.cpu_instruction_set()
    assert not torch.ops.torchwheel_kernels._use_cpu_instruction_set("mmx")
    assert kernels.cpu_instruction_set() == before
