"""How many compiles run at a time, by what they were seen to need."""

import pytest

from torchwheel.build.load.memory import MemoryUse
from torchwheel.build.load.pace import Allowance, Pace
from torchwheel.system.resources import Resources
from torchwheel.system.storage import Workspace
from torchwheel.variants.accelerator import GIB


@pytest.fixture
def cells(plan_of):
    config = 'torch = "2.13.0"\n[targets.cpu]\n[targets.cu130]\narchs = ["8.0", "9.0", "12.0"]'
    return plan_of(config).cells


@pytest.mark.parametrize(("memory", "jobs"), [(1, [1, 1]), (8, [4, 2]), (512, [16, 16])])
def test_before_any_compile_a_guess_decides(cells, memory, jobs):
    assert [MemoryUse().jobs(cell, Resources(16, memory * GIB)) for cell in cells] == jobs


@pytest.mark.parametrize(
    ("files", "is_whole", "jobs"),
    [
        ([0.3] * 40, True, 16),
        ([9] * 40, True, 3),
        ([20] + [1] * 40, True, 8),  # one giant does not hold back the others
        ([50], True, 1),
        ([0.3], False, 7),  # the others came from a cache, and may need more
        ([9], False, 6),
    ],
)
def test_afterwards_the_largest_files_do(cells, files, is_whole, jobs):
    known = MemoryUse({f"{n}.cu": int(it * GIB) for n, it in enumerate(files)}, is_whole)

    assert known.jobs(cells[1], Resources(16, 32 * GIB)) == jobs


@pytest.mark.parametrize(
    ("known", "threads"),
    [
        (MemoryUse({"k.cu": GIB}, is_whole=True), 3),
        (MemoryUse({"k.cu": 3 * GIB}, is_whole=True), 2),
        (MemoryUse({"k.cu": 6 * GIB}, is_whole=True), 1),
        (MemoryUse({"k.cu": GIB}), 1),
        (MemoryUse({"k.cpp": GIB}, is_whole=True), 1),
        (MemoryUse({"k.cu": GIB}, is_whole=True, has_threads=True), 1),
    ],
)
def test_nvcc_gets_threads_from_the_memory_that_is_left(cells, known, threads):
    assert known.threads(cells[1], Resources(4, 32 * GIB), jobs=4) == threads


def test_a_limit_is_shared_and_allows_no_threads(cells, tmp_path):
    MemoryUse({"k.cu": 1}, is_whole=True).save(workspace := Workspace(tmp_path), cells[1])

    assert Allowance(limit=7, sharers=2).pace(workspace, cells[1]) == Pace(3, 1)


def test_the_pace_drops_its_threads_and_then_halves():
    paces = [Pace(5, 3)]
    while slower := paces[-1].slower:
        paces.append(slower)

    assert paces == [Pace(5, 3), Pace(5), Pace(2), Pace(1)]
