"""Backends other than scikit-build-core, with a real torch and the managed toolchain."""

import pytest

from support.classic import CLASSIC
from support.projects import Project

pytestmark = pytest.mark.real_torch

SOURCES = {
    "ops.cpp": """\
#include <ATen/core/Tensor.h>
#include <torch/library.h>
at::Tensor twice(const at::Tensor& x) { return x.add(x); }
TORCH_LIBRARY(demo, m) { m.def("twice(Tensor x) -> Tensor"); }
TORCH_LIBRARY_IMPL(demo, CPU, m) { m.impl("twice", twice); }
""",
    "demo/__init__.py": """\
import pathlib, torch
torch.ops.load_library(next(pathlib.Path(__path__[0]).glob("_C*.so")))
""",
    "smoke.py": "import demo, torch\nassert torch.ops.demo.twice(torch.ones(1)).item() == 2\n",
}
SETUPTOOLS = {
    "setup.py": """\
import os
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

if os.getenv("FORCE_CUDA") == "1":
    extension = CUDAExtension("demo._C", ["ops.cpp", "kernel.cu"])
else:
    extension = CppExtension("demo._C", ["ops.cpp"])
setup(
    name="demo", version="1.0", packages=["demo"], ext_modules=[extension],
    cmdclass={"build_ext": BuildExtension},
)
""",
    "kernel.cu": """\
#include <c10/cuda/CUDAStream.h>
__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
void launch(float* x) { twice<<<1, 32, 0, c10::cuda::getCurrentCUDAStream()>>>(x); }
""",
}
MESON = {
    "pyproject.toml": """\
[build-system]
requires = ["meson-python", "torch"]
build-backend = "mesonpy"

[project]
name = "demo"
version = "1.0"
""",
    "meson.build": """\
project('demo', 'cpp', default_options: ['cpp_std=c++20'])
python = import('python').find_installation(pure: false)
ask = 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])'
torch = run_command(python, '-c', ask, check: true).stdout().strip()
python.extension_module(
  '_C', 'ops.cpp', subdir: 'demo', install: true, cpp_args: '-I' + torch / 'include',
  link_args: ['-L' + torch / 'lib', '-lc10', '-ltorch_cpu'],
)
python.install_sources('demo/__init__.py', subdir: 'demo')
""",
}


def build(folder, env, files, target, keys=""):
    project = Project(folder, env).write(SOURCES | files)
    project.run("init")
    table = f"[targets.{target}]\n"
    project.replace("torchwheel.toml", table, f'{table}smoke = "smoke.py"\n{keys}\n')
    (result,) = project.run("build", target, "--json").json["builds"]
    assert "smoke script" in result["checked"]
    assert "manylinux_2_28" in result["file"]
    assert "Requires-Dist: torch==2.13.0\n" in project.member("METADATA")
    return project, result


@pytest.mark.parametrize(
    ("files", "name"), [(SETUPTOOLS, "demo-cpu"), (MESON, "demo")], ids=["CppExtension", "meson"]
)
def test_cpu(tmp_path, real_env, files, name):
    _, result = build(tmp_path, real_env, files, "cpu")
    assert result["distribution"] == name


ASKS = """\
import torch
from torch.cuda import device_count, get_device_properties, is_available
assert is_available() and not torch.cuda.is_initialized()
gpus = map(get_device_properties, range(device_count()))
codes = [f"-gencode=arch=compute_{it.major}{it.minor},code=sm_{it.major}{it.minor}" for it in gpus]
"""


@pytest.mark.parametrize(
    "flags",
    ["codes", "codes[:1]", '["-arch=native"]', 'os.environ.pop("TORCH_CUDA_ARCH_LIST") and []'],
)
def test_a_script_that_asks_the_gpus_compiles_for_every_arch(tmp_path, real_env, flags):
    setup = ASKS + SETUPTOOLS["setup.py"].replace(
        'os.getenv("FORCE_CUDA") == "1"', "is_available()"
    )
    setup = setup.replace('.cu"])', f'.cu"], extra_compile_args={{"cxx": [], "nvcc": {flags}}})')
    files = {"setup.py": setup, "kernel.cu": CLASSIC["kernel.cu"]}

    _, result = build(tmp_path, real_env, files, "cu130", 'archs = ["8.0", "9.0"]')

    assert any("answered from `archs`" in note for note in result["notes"])


def test_cuda_extension_gets_the_managed_nvcc_and_the_archs(tmp_path, real_env):
    project, result = build(tmp_path, real_env, SETUPTOOLS, "cu130", 'archs = ["Hopper"]')
    assert result["distribution"] == "demo"
    assert "nvcc 13.0" in project.member("-info/torchwheel.json")
    assert "-arch sm_90 " in project.member(".so")  # ptxas notes its options in each cubin
    assert "/usr/local/cuda" not in project.logs()
