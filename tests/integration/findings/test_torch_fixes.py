"""Faults that take a real torch and a real nvcc to show, and the printed fixes for them."""

import re

import pytest

from support.advice import append, error_of, proves, set_keys
from support.classic import CLASSIC
from support.managed import LOADS
from support.projects import PYPROJECT, Project
from support.stubs import stub_toolkit

pytestmark = pytest.mark.real_torch

BOTH = pytest.mark.parametrize("backend", ["setuptools", "cmake"])
SETUP_PY = """\
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
extension = CUDAExtension("demo._C", {sources}, extra_compile_args={{"cxx": [], "nvcc": {flags}}})
setup(packages=["demo"], ext_modules=[extension], cmdclass={{"build_ext": BuildExtension}})
"""
LISTS = """\
cmake_minimum_required(VERSION 3.26)
project(demo CXX)
include(TorchWheel)
torchwheel_add_library(_C DESTINATION demo SOURCES {sources})
target_compile_options(_C PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:{flags}>")
"""
KERNEL = {"a.cu": CLASSIC["kernel.cu"]}
TEMPLATE = "namespace ops { template <int n> __global__ void scale(float* x)%s }\n"
INSTANCE = TEMPLATE % " { *x *= n; } template __global__ void scale<2>(float*);"
LAUNCHERS = {
    "b.cu": TEMPLATE % ";" + "void launch(float* x) { ops::scale<2><<<1, 1>>>(x); }\n",
    # The host's compiler need not hide the name, and then the link succeeds and the audit fails.
    "b.cpp": "namespace ops { template <int n> void scale(float*); }\n"
    "[[gnu::used, gnu::retain]] void* kernel() { return (void*)ops::scale<2>; }\n",
}


@pytest.fixture
def cuda(tmp_path, real_env):
    def make(backend, sources, flags=(), archs='"8.0"'):
        files = {
            "torchwheel.toml": f'torch = "2.13.0"\narchs = [{archs}]\n[targets.cu130]\n',
            "demo/__init__.py": LOADS,
        }
        if backend == "cmake":
            requires, name = '"scikit-build-core"', "scikit_build_core.build"
            files["CMakeLists.txt"] = LISTS.format(sources=" ".join(sources), flags=";".join(flags))
        else:
            requires, name = '"setuptools"', "setuptools.build_meta"
            files["setup.py"] = SETUP_PY.format(sources=[*sources], flags=[*flags])
        files["pyproject.toml"] = PYPROJECT.format(
            requires=requires, backend=f'build-backend = "{name}"'
        )
        return Project(tmp_path / "project", dict(real_env)).write(files | sources)

    return make


def follow(project, fix):
    snippet = fix.snippets[0]
    if fix.part(r"CMakeLists\.txt|setup\.py") == "CMakeLists.txt":
        append(project, "CMakeLists.txt", snippet)
    elif snippet.startswith("extra_compile_args="):
        project.replace("setup.py", 'extra_compile_args={"cxx": [], "nvcc": []}', snippet)
    else:
        project.replace("setup.py", "extra_compile_args=", f"{snippet}, extra_compile_args=")


@proves("no-device-link")
@BOTH
def test_relocatable_code_that_is_never_linked(cuda, backend):
    project = cuda(backend, KERNEL, ["-rdc=true"])
    follow(project, (yield project))


@proves("no-device-link")
def test_relocatable_code_in_a_static_library(cuda):
    project = cuda("cmake", {"a.cpp": "void launch(float*);\nvoid (*start)(float*) = launch;\n"})
    properties = "CUDA_SEPARABLE_COMPILATION ON POSITION_INDEPENDENT_CODE ON"
    lines = f"add_library(k STATIC a.cu)\nset_target_properties(k PROPERTIES {properties})\n"
    lines += "target_link_libraries(_C PRIVATE k)\n"
    lines += "set_target_properties(_C PROPERTIES CUDA_RESOLVE_DEVICE_SYMBOLS OFF)\n"
    lines += "target_link_options(_C PRIVATE LINKER:-z,defs)"
    follow(project, (yield append(project.write(KERNEL), "CMakeLists.txt", lines)))


@proves("no-relocatable-code")
@BOTH
def test_a_device_function_in_another_file(cuda, backend):
    calls = "__device__ float two();\n__global__ void fill(float* x) { *x = two(); }\n"
    project = cuda(backend, {"a.cu": calls, "b.cu": "__device__ float two() { return 2; }\n"})
    follow(project, (yield project))


@proves("kernel-template")
@BOTH
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_kernel_template_that_another_file_launches(cuda, backend, launcher):
    project = cuda(backend, {"a.cu": INSTANCE, launcher: LAUNCHERS[launcher]})
    follow(project, (yield project))


@proves("kernel-template")
def test_a_kernel_template_whose_absence_shows_on_import(cuda):
    project = cuda("setuptools", {"a.cu": INSTANCE, "b.cpp": LAUNCHERS["b.cpp"]})
    follow(project, (yield project.waive("undefined-symbol")))


@proves("kernel-template")
def test_a_kernel_template_that_another_library_launches(cuda):
    project = cuda("cmake", {"b.cu": LAUNCHERS["b.cu"]}).write({"a.cu": INSTANCE})
    lines = "add_library(k SHARED a.cu)\ninstall(TARGETS k DESTINATION demo)\n"
    lines += "target_link_libraries(_C PRIVATE k)\n"
    lines += "set_property(TARGET _C PROPERTY INSTALL_RPATH $ORIGIN)"
    fix = yield append(project, "CMakeLists.txt", lines)
    further = fix.part(r"different libraries, add (\S+) too")
    for line in (fix.snippets[0], re.sub(r"-static[^>]+", further, fix.snippets[0])):
        append(project, "CMakeLists.txt", f"{line}\n{line.replace('(_C ', '(k ')}")


@pytest.mark.lengthy
def test_a_template_that_is_no_kernel_is_not_blamed_on_cuda(cuda):
    error = error_of(cuda("cmake", KERNEL | {"b.cpp": LAUNCHERS["b.cpp"]}))

    assert "ops::scale<2>" in error["evidence"]
    assert "template-stub" not in error["fix"]


@proves("arch-unknown-to-nvcc")
@BOTH
def test_a_flag_for_a_gpu_that_cuda_has_dropped(cuda, backend):
    flag = "-gencode=arch=compute_70,code=sm_70"
    fix = yield (project := cuda(backend, KERNEL, [flag]))
    project.replace(fix.part(r"-gencode flags in (\S+);"), flag, "-O2")


@proves("arch-suffix-unknown-to-torch")
def test_a_family_of_gpus(cuda):
    fix = yield (project := cuda("setuptools", KERNEL, archs='"10.0f"'))
    set_keys(project, f"{fix.snippets[0]} = {fix.part('write (.*) for it')}")


@proves("arch-unknown-to-torch")
def test_a_gpu_that_only_nvcc_knows(cuda):
    fix = yield (project := cuda("setuptools", KERNEL, archs='"8.8", "8.0"'))
    project.replace("torchwheel.toml", fix.part("take (.*) out of `archs`") + ", ", "")


@proves("toolkit-mismatch")
def test_a_toolkit_whose_parts_differ(cuda, tmp_path):
    fails = "echo \"ptxas fatal : Unsupported .version 9.5; current version is '9.0'\"; exit 255"
    project = set_keys(cuda("cmake", KERNEL), 'toolchain = "host"')
    project.env["CUDA_HOME"] = str(stub_toolkit(tmp_path / "odd", compiles=fails))
    fix = yield project
    del project.env[fix.part(r"unset (\w+)")]


@pytest.fixture
def classic(tmp_path, real_env):
    files = CLASSIC | {"torchwheel.toml": 'torch = "2.13.0"\n[targets.cpu]\n'}
    return Project(tmp_path / "project", real_env).write(files)


@proves("namespace-twice")
def test_a_namespace_that_python_defines_too(classic):
    own = 'import pathlib, torch\nown = torch.library.Library("classic", "DEF")'
    fix = yield classic.replace("src/classic/__init__.py", "import pathlib, torch", own)
    classic.replace("ops.cpp", "TORCH_LIBRARY", fix.part(r"use (\w+) to share"))


@proves("operator-twice")
def test_an_operator_that_python_defines_too(classic):
    again = 'torch.library.define("classic::twice", "(int x) -> int")'
    fix = yield append(classic, "src/classic/__init__.py", again)
    fix.part("define it once")
    classic.replace("src/classic/__init__.py", again, "")
