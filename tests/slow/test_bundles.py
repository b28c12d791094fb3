"""Bundles of PyPI's own torch releases, installed by plain pip beside each of them."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.bundles import RELEASES, members
from support.projects import PYPROJECT, Project, execute
from support.published import digests, unpack

pytestmark = pytest.mark.real_torch

UNLISTED = "2.15.0"
CONFIG = f"""\
torch = {json.dumps(RELEASES)}
bundle = true
torch-index = "pypi"
archs = ["9.0"]
smoke = "smoke.py"
[targets.pypi]
"""
KERNEL = """\
__global__ void twice_kernel(float *x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= 2;
}
void twice_on_gpu(float *x, int n) { twice_kernel<<<(n + 255) / 256, 256>>>(x, n); }
"""
TWICE = """\
#include <torch/version.h>
void twice_on_gpu(float *x, int n);
static at::Tensor twice(const at::Tensor &x) {
  if (!x.is_cuda()) return x.mul(FACTOR);
  at::Tensor y = x.clone(at::MemoryFormat::Contiguous);
  twice_on_gpu(y.data_ptr<float>(), y.numel());
  return y;
}
static std::string built_for() { return TORCH_VERSION; }
"""
SMOKE = """\
import torch, demo
assert demo.twice(torch.arange(3.0)).tolist() == [0, 2, 4]
assert demo.built_for() == torch.__version__.partition("+")[0]
"""
PYBIND11 = {
    "pyproject.toml": PYPROJECT.format(
        requires='"setuptools"', backend='build-backend = "setuptools.build_meta"'
    ),
    "setup.py": """\
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
extension = CUDAExtension("demo._C", ["ops.cpp", "kernel.cu"])
setup(packages=["demo"], ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
""",
    "ops.cpp": "#include <torch/csrc/utils/pybind.h>\n#define FACTOR 2\n"
    + TWICE
    + 'PYBIND11_MODULE(_C, m) { m.def("twice", twice).def("built_for", built_for); }\n',
    "demo/__init__.py": "import torch\nfrom ._C import built_for, twice\n",
}
CMAKE = {
    "pyproject.toml": PYPROJECT.format(
        requires='"scikit-build-core"', backend='build-backend = "scikit_build_core.build"'
    ),
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.26)
project(demo CXX CUDA)
set(CMAKE_CXX_STANDARD 20)
find_package(Torch REQUIRED)
add_library(plain SHARED plain.cpp)
add_library(ops SHARED ops.cpp kernel.cu)
target_link_libraries(ops PRIVATE plain ${TORCH_LIBRARIES})
install(TARGETS ops plain DESTINATION demo)
""",
    "plain.cpp": "int factor() { return 2; }\n",
    "ops.cpp": "#include <ATen/core/Tensor.h>\n#include <torch/library.h>\n"
    "int factor();\n#define FACTOR factor()\n"
    + TWICE
    + 'TORCH_LIBRARY(demo, m) { m.def("twice", twice).def("built_for", built_for); }\n',
    "demo/__init__.py": """\
import pathlib, torch
torch.ops.load_library(*pathlib.Path(__file__).parent.glob("libops*.so"))
twice, built_for = torch.ops.demo.twice, torch.ops.demo.built_for
""",
}


@pytest.fixture(scope="module")
def users(tmp_path_factory, real_env):
    """The Python of a venv for each release, as `pip install torch==RELEASE` makes it."""
    pythons, uv = {}, find_uv_bin()
    for release in (*RELEASES, UNLISTED):
        venv = tmp_path_factory.mktemp(f"torch-{release}")
        execute(uv, "venv", "--seed", "--python", sys.executable, venv, env=real_env)
        pythons[release] = venv / "bin/python"
        execute(uv, "pip", "install", "-p", pythons[release], f"torch==={release}", env=real_env)
    return pythons


def pip(python, *arguments):
    """With no index, wheelhouse or constraint, so it has to do with the torch that is there."""
    env = {name: it for name, it in os.environ.items() if not name.startswith("PIP_")}
    env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1"}
    return execute(python, "-m", "pip", *arguments, env=env)


def use_beside_each_torch(project, users, name, module):
    (build,) = project.run("build", "--json").json["builds"]
    wheel = project.root / "dist" / build["file"]
    assert build["bundle"] == ["2.10.0+cu128", "2.13.0+cu130", "2.14.1+cu130"]
    for check in ("audit", "import", "smoke", "glibc"):
        passed = [it for it in build["checks"] if (it["id"], it["outcome"]) == (check, "passed")]
        assert {it["torch"] for it in passed} == {*build["bundle"]}

    for release in RELEASES:
        python = users[release]
        site = next(python.parents[1].glob("lib/*/site-packages"))
        before, installed = sorted(site.iterdir()), pip(python, "freeze")
        pip(python, "install", wheel)
        assert {*installed.splitlines()} < {*pip(python, "freeze").splitlines()}
        execute(python, "-P", project.root / "smoke.py", cwd=site.parent)
        pip(python, "uninstall", "--yes", name)
        assert sorted(site.iterdir()) == before

    python = users[UNLISTED]
    pip(python, "install", "--no-deps", wheel)
    refused = failure_of(python, f"import {module}")
    assert (
        f"ImportError: torch 2.15.0+cu132 is installed, and {name} has builds only for torch "
        "2.10.0+cu128, 2.13.0+cu130, 2.14.1+cu130. Install one of those, for example with:\n"
        "    pip install torch==2.14.1\n"
    ) in refused
    pip(python, "uninstall", "--yes", name)
    return wheel


def failure_of(python, code):
    done = subprocess.run([python, "-P", "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("files", [PYBIND11, CMAKE], ids=["pybind11", "cmake"])
def test_one_wheel_serves_three_releases(tmp_path, real_env, users, files):
    own = {"kernel.cu": KERNEL, "smoke.py": SMOKE, "torchwheel.toml": CONFIG}
    project = Project(tmp_path, real_env).write(files | own)

    wheel = use_beside_each_torch(project, users, "demo", "demo")

    assert wheel.name.startswith("demo-1.0-")
    assert [*members(wheel, "libplain.so")] == (["demo/libplain.so"] if files is CMAKE else [])


def test_torchsort_from_pypi_is_bundled_unchanged(tmp_path, real_env, users):
    projects = tomllib.loads((Path(__file__).parent / "adopted/projects.toml").read_text())
    ((release, facts),) = [it for it in projects.items() if it[0].startswith("torchsort")]
    project = Project(unpack(release, tmp_path, facts["sha256"]), real_env)
    config = CONFIG
    project.write({"torchwheel.toml": config, "smoke.py": "import torch\n" + facts["operator"]})
    before = digests(project.root)

    use_beside_each_torch(project, users, "torchsort", "torchsort")

    assert digests(project.root) == before
