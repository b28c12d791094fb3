"""The real thing: this repository's kernels from a fresh clone, and a classic-ABI project."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.classic import CLASSIC
from support.cuda_on_host import KERNELS, OnHost
from support.projects import REPOSITORY, Project, execute
from support.stubs import script
from torchwheel.system import storage

pytestmark = pytest.mark.real_torch

# As find_package(Torch) does, run a program that needs libcudart. The machine's must not serve.
WHICH_CUDART = """
  try_run(status compiled SOURCE_FROM_CONTENT which.cpp [[
    #include <cstdio>
    #include <dlfcn.h>
    extern "C" int cudaGetLastError();
    int main() { Dl_info info; dladdr((void*)cudaGetLastError, &info); puts(info.dli_fname); }
  ]] COMPILE_DEFINITIONS -fPIC LINK_LIBRARIES ${CUDA_LIBRARIES} dl RUN_OUTPUT_VARIABLE path)
  message(STATUS "cudart is ${path}")
"""


@pytest.fixture(scope="module")
def nox_alone(tmp_path_factory):
    venv = tmp_path_factory.mktemp("nox") / "venv"
    execute(find_uv_bin(), "venv", "--python", sys.executable, venv)
    execute(
        sys.executable,
        "-m",
        "pip",
        "--python",
        venv / "bin/python",
        "install",
        "--no-compile",
        "nox",
    )
    return venv / "bin/nox"


def build_with_nox(clone, nox, target):
    output = execute(nox, "-s", f"build-{target}", cwd=clone.root, env=clone.env)
    (name,) = clone.dist()
    record = json.loads((clone.root / f".torchwheel/records/{name}.json").read_text())
    assert record["sha256"] == storage.sha256_of(clone.root / "dist" / name)
    assert {"import before torch", "smoke script", "test-command"} <= set(record["checked"])
    assert f"pip install dist/{name}" in output
    assert "Requires-Dist: torch>=2.10\n" in clone.member("METADATA")
    assert "Requires-Dist: torchwheel" not in clone.member("METADATA")
    assert not clone.git("status", "--porcelain")
    return record


def assert_only_our_nvcc_ran(project):
    commands = json.loads(project.work("build/compile_commands.json").read_text())
    cuda = [entry["command"] for entry in commands if entry["file"].endswith(".cu")]
    assert cuda
    for command in cuda:
        nvcc = next(word for word in command.split() if word.endswith("nvcc"))
        assert Path(nvcc).is_relative_to(storage.cache_folder())
    return " ".join(cuda)


def test_nox_builds_the_cpu_kernels(clone, nox_alone):
    record = build_with_nox(clone, nox_alone, "cpu")
    assert record["file"].startswith("torchwheel_kernels_cpu-0.1.0-py3-none-manylinux_")

    if not shutil.which("valgrind"):
        pytest.skip("the wheel was built, but there is no valgrind to run it without AVX-512")
    venv = clone.work("smoke-env")
    program = REPOSITORY / "tests/kernels/under_valgrind.py"
    env = clone.env | {"PYTHONPYCACHEPREFIX": str(venv / "bytecode")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    execute("valgrind", "--tool=none", venv / "bin/python", program, env=env)


def test_nox_builds_the_cuda_kernels_and_they_run_on_the_host(clone, nox_alone, tmp_path):
    decoy = script(tmp_path / "decoy/nvcc", f"touch '{tmp_path}/decoy/ran'; exit 1")
    clone.env = clone.env | {"PATH": f"{decoy.parent}:{clone.env['PATH']}"}

    record = build_with_nox(clone, nox_alone, "cu130")

    assert not decoy.with_name("ran").exists()
    assert record["file"].startswith("torchwheel_kernels-0.1.0-py3-none-manylinux_")
    assert json.loads(clone.member("_torchwheel.json"))["target"] == "cu130"
    commands = assert_only_our_nvcc_ran(clone)
    assert all(f"sm_{sm}" in commands for sm in (75, 80, 90, 100, 120))

    on_host = OnHost(clone, tmp_path / "on-host")
    done = on_host.test(KERNELS, "-k", "baseline", "test_values.py", "test_layouts.py")
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout
    barriers = list(re.finditer(r"__syncthreads\(\);", KERNELS))
    assert barriers
    for barrier in barriers:
        without = KERNELS[: barrier.start()] + KERNELS[barrier.end() :]
        done = on_host.test(without, "test_values.py::test_rmsnorm[baseline-float32]")
        assert "Tensor-likes are not close" in done.stdout, done.stdout


@pytest.mark.parametrize(("target", "name"), [("cpu", "classic_cpu"), ("cu130", "classic")])
@pytest.mark.lengthy
def test_plain_find_package_works(tmp_path, real_env, target, name):
    project = Project(tmp_path / "classic", real_env).write(CLASSIC)
    project.replace("CMakeLists.txt", "endif()", WHICH_CUDART + "endif()")

    assert "smoke script" in project.run("build", target).stdout

    assert project.dist()[0].startswith(f"{name}-1.0-cp3")
    assert "Requires-Dist: torch==2.13.0\n" in project.member("METADATA")
    if target == "cu130":
        assert "code=sm_90" in assert_only_our_nvcc_ran(project)
        assert f"cudart is {storage.cache_folder()}/" in project.logs()


@pytest.mark.lengthy
def test_the_cmake_helper_needs_no_copy(tmp_path, real_env):
    lists = """\
        cmake_minimum_required(VERSION 3.26)
        project(classic CXX)
        include(TorchWheel)
        torchwheel_add_library(libops DESTINATION classic SOURCES ops.cpp)"""
    project = Project(tmp_path / "classic", real_env).write(CLASSIC | {"CMakeLists.txt": lists})
    assert "smoke script" in project.run("build", "cpu").stdout

    project.replace("CMakeLists.txt", "include(", "set(TORCHWHEEL_CUDA ON)\ninclude(")
    assert "TORCHWHEEL_CUDA is on, which needs a CUDA torch" in project.refusal("cpu")
