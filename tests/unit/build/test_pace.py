"""How many compiles run at a time, by what they were seen to need."""

import resource

import pytest

from torchwheel.build.load.memory import MemoryUse
from torchwheel.build.load.pace import Allowance, Pace
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import explain
from torchwheel.system import Log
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


def is_retried(output):
    try:
        return Pace(4).after(explain("it failed", output, fix=""), Log()) == Pace(2)
    except BuildError:
        return False


KILLED = [
    "g++: fatal error: Killed signal terminated program cc1plus",
    "g++: fatal error: Terminated signal terminated program cc1plus",
    "nvcc error   : 'ptxas' died due to signal 9 (Kill signal)",
    "Killed",
    "clang: error: unable to execute command: Killed",
    "collect2: fatal error: ld terminated with signal 9 [Killed]",
    "collect2: error: ld returned 137 exit status",
]
REFUSED = [
    "virtual memory exhausted: Cannot allocate memory",
    "cc1plus: out of memory allocating 65536 bytes after a total of 1048576 bytes",
    "sm_70_rt.hpp(160): catastrophic error: out of memory",
    "  what():  std::bad_alloc",
    "LLVM ERROR: out of memory",
    "ptxas fatal   : Memory allocation failure",
]
OF_THE_SOURCE = [
    'a.c:9:5: error: expected ;\n    9 |     yyerror("memory exhausted")',
    'a.cu(9): error: expected a ";"\n      fail("out of memory allocating a tile")',
    "a.c:9:5: error: expected ;\n    9 |     return Status::Killed",
    "g++: internal compiler error: Segmentation fault signal terminated program cc1plus",
]


@pytest.mark.parametrize("limit", [resource.RLIM_INFINITY, 8 * GIB])
@pytest.mark.parametrize("output", [*KILLED, *REFUSED, *OF_THE_SOURCE])
def test_only_what_fewer_jobs_can_mend_is_retried(monkeypatch, output, limit):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, limit))
    is_the_machines = output in REFUSED and limit == resource.RLIM_INFINITY

    assert is_retried(output) == (output in KILLED or is_the_machines)
