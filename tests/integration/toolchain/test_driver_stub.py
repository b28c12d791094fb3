"""A library that links the driver is built and loaded on a machine that has none."""

import ctypes.util
import zipfile

import pytest

from support.classic import CLASSIC
from support.projects import Project

pytestmark = pytest.mark.real_torch

LISTS = """\
cmake_minimum_required(VERSION 3.26)
project(classic CXX)
include(TorchWheel)
torchwheel_add_library(libops DESTINATION classic SOURCES ops.cpp kernel.cu driver.cpp)
target_link_libraries(libops PRIVATE cuda)
"""
DRIVER = """\
#include <cuda.h>
[[gnu::visibility("default")]] int start() { return cuInit(0); }
"""


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine has a driver")
@pytest.mark.lengthy
def test_it_loads_on_the_stub_which_stays_out_of_the_wheel(tmp_path, real_env):
    files = CLASSIC | {"CMakeLists.txt": LISTS, "driver.cpp": DRIVER}
    project = Project(tmp_path / "classic", real_env).write(files)

    (build,) = project.run("build", "cu130", "--json").json["builds"]

    assert "import before torch on the driver stub" in build["checked"]
    assert "smoke script (the package needs the GPU driver)" in build["not_checked"]
    with zipfile.ZipFile(project.root / "dist" / build["file"]) as wheel:
        assert [name for name in wheel.namelist() if ".so" in name] == ["classic/libops.so"]
