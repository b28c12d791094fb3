"""Installed outside its checkout, the tool has all that it needs to build a project."""

import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from support.projects import REPOSITORY, Project
from torchwheel.system.git import Checkout

pytestmark = pytest.mark.real_torch

PROJECT = {
    "pyproject.toml": """\
[build-system]
requires = ["scikit-build-core", "torch"]
build-backend = "scikit_build_core.build"

[project]
name = "my-ops"
version = "1.0"
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.25)
project(my_ops LANGUAGES CXX)
include(TorchWheel)
torchwheel_add_library(_ops DESTINATION my_ops SOURCES ops.cpp)
""",
    "ops.cpp": """\
#include <torch/csrc/stable/library.h>
int64_t twice(int64_t x) { return 2 * x; }
STABLE_TORCH_LIBRARY(my_ops, m) { m.def("twice(int x) -> int"); }
STABLE_TORCH_LIBRARY_IMPL(my_ops, CompositeExplicitAutograd, m) {
  m.impl("twice", TORCH_BOX(&twice));
}
""",
    "my_ops/__init__.py": 'from ._loader import load_library\n\nload_library("_ops")\n',
    "smoke.py": "import my_ops, torch\nassert torch.ops.my_ops.twice(21) == 42\n",
}


def run(project, *command):
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def env(real_env):
    return {name: value for name, value in real_env.items() if name != "PYTHONPATH"}


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path, env):
    """The bin folder of a new venv. What it was installed from is gone."""
    source, venv = Project(tmp_path / "source", env), tmp_path / "venv"
    files = Checkout.scan(REPOSITORY, REPOSITORY).files
    source.write({name: (REPOSITORY / name).read_bytes() for name in files})
    if request.param == "wheel":
        run(source, sys.executable, "-m", "build", "--installer=uv")  # by way of the sdist
        (requirement,) = source.root.glob("dist/*.whl")
    else:
        requirement = f"git+{source.commit().root.as_uri()}"
    run(source, find_uv_bin(), "venv", "--python", sys.executable, venv)
    run(source, find_uv_bin(), "pip", "install", "--python", venv, requirement, "nox")
    shutil.rmtree(source.root)
    return venv / "bin"


def test_it_adopts_and_builds_a_project(installed, tmp_path, env):
    project = Project(tmp_path / "project", env).write(PROJECT)
    run(project, installed / "torchwheel", "init", "--helpers")
    project.replace("torchwheel.toml", "[targets.cpu]", '[targets.cpu]\nsmoke = "smoke.py"')
    run(project, installed / "nox", "-s", "build-cpu")
    (wheel,) = project.dist()
    assert wheel.startswith("my_ops-1.0-")
    assert "manylinux_2_28" in wheel
    assert str(REPOSITORY) not in project.logs()


def test_the_copied_helpers_build_and_load_without_the_tool(tmp_path, env):
    project = Project(tmp_path / "project", env).write(PROJECT)
    project.run("init", "--helpers")
    project.replace("CMakeLists.txt", "include(TorchWheel)", "include(cmake/TorchWheel.cmake)")
    venv, uv = tmp_path / "venv", find_uv_bin()
    wheelhouses = [f"--find-links={link}" for link in env.get("PIP_FIND_LINKS", "").split()]
    install = [uv, "pip", "install", "--python", venv, *wheelhouses]
    run(project, uv, "venv", "--python", sys.executable, venv)
    run(project, *install, "torch==2.13.0", "scikit-build-core", "cmake", "ninja")
    run(project, *install, "--no-build-isolation", "--editable", ".")
    run(project, venv / "bin/python", "smoke.py")
