"""Which kernel sources a wheel is said to lack."""

from pathlib import PurePosixPath

import pytest

from support.stubs import write_files
from torchwheel.build.stages.sources.kernels import note_left_out
from torchwheel.system import Log
from torchwheel.system.git import Checkout
from torchwheel.wheel.built import Wheel

SOURCES = {
    "demo/jit/top.cu": '#include "common.cuh"',
    "demo/jit/common.cuh": "",
    "demo/csrc/ops.cpp": '#include "ops.h"',
    "demo/csrc/ops.h": "",
}
BOTH = "demo/jit/common.cuh, demo/jit/top.cu"


@pytest.fixture
def lacking(plan_of, tmp_path):
    def noted(code, shipped=(), objects=("objects/demo/csrc/ops.o",)):
        files = SOURCES | {"demo/__init__.py": code}
        (cell,) = plan_of('torch = "2.13.0"\n[targets.cpu]', files).cells
        build = write_files(tmp_path / "build", dict.fromkeys(objects, ""))
        members = tuple(map(PurePosixPath, ("demo/__init__.py", *shipped)))
        wheel = Wheel(tmp_path, "demo", "1", (), members, ())
        note_left_out(cell, Checkout.whole(tmp_path), wheel, build, log := Log())
        return "".join(log.notes).removeprefix("the wheel lacks ").partition(", which")[0]

    return noted


@pytest.mark.parametrize(
    "code",
    [
        'source = HERE / "jit" / "top.cu"',
        'load("top", [f"{HERE}/jit/top.cu"])',
        'source = HERE / "jit" / f"{name}.cu"',
        'source = os.path.join(HERE, "jit", name + ".cu")',
        'sources = (HERE / "jit").glob("*.cu")',
        'from torch.utils.cpp_extension import load\nload("top", os.listdir(HERE / "jit"))',
    ],
)
def test_a_source_that_the_package_names_is_missed_with_its_headers(lacking, code):
    assert lacking(code) == BOTH
    assert lacking(code, ["demo/jit/top.cu"]) == "demo/jit/common.cuh"
    assert not lacking(code, BOTH.split(", "))


@pytest.mark.parametrize(
    "code",
    [
        "from . import _C",
        '"""See jit/top.cu"""\n# as in "top.cu"',
        'mode = "jit"',
        'is_source = name.endswith(".py")',
        'error = "this is done in top.cu, not here"',
    ],
)
def test_a_source_that_only_lies_there_is_not(lacking, code):
    assert not lacking(code)


@pytest.mark.parametrize("made", ["objects/demo/csrc/ops.o", "CMakeFiles/_C.dir/ops.cpp.o"])
def test_nor_is_one_that_is_in_the_extension_and_is_named_for_a_fallback(lacking, made):
    code = 'try:\n import _C\nexcept ImportError:\n load("C", ["csrc/ops.cpp", "csrc/ops.h"])'

    assert lacking(code, objects=()) == "demo/csrc/ops.cpp, demo/csrc/ops.h"
    assert not lacking(code, objects=[made])
