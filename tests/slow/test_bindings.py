"""Each way to bind C++ to Python, linked to a real torch: `init`, a build, an edit and a build."""

import pytest

from support.projects import PYPROJECT, Project

pytestmark = pytest.mark.real_torch

ANSWER = """\
#include <c10/core/ScalarType.h>
static int answer() { return 35 + c10::getDtypeNames(c10::kFloat).first.size(); }  // "float32"
"""
MODULE = '#include <{0}/{0}.h>\n{1}(_C, m) {{ m.def("answer", answer); }}\n'
NANOBIND = {"ops.cpp": ANSWER + MODULE.format("nanobind", "NB_MODULE")}
PYBIND11 = {"ops.cpp": ANSWER + MODULE.format("pybind11", "PYBIND11_MODULE")}
CYTHON = {
    "ops.cpp": ANSWER,
    "demo/_C.pyx": '# distutils: language = c++\ncdef extern from "ops.cpp":\n'
    '    int in_cpp "answer"()\ndef answer():\n    return in_cpp()\n',
}
LISTS = """\
cmake_minimum_required(VERSION 3.26)
project(demo CXX)
set(CMAKE_CXX_STANDARD 20)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
find_package(Torch REQUIRED)
find_package({0} CONFIG REQUIRED)
{0}_add_module(_C ops.cpp)
target_link_libraries(_C PRIVATE ${{TORCH_LIBRARIES}})
install(TARGETS _C DESTINATION demo)
"""
MESON = """\
project('demo', {languages}, default_options: ['cpp_std=c++20'])
python = import('python').find_installation(pure: false)
ask = 'import sysconfig; print(sysconfig.get_path("platlib"))'
site = run_command(python, '-c', ask, check: true).stdout().strip()
torch = {torch}
python.extension_module('_C', {inputs}, subdir: 'demo', install: true)
python.install_sources('demo/__init__.py', subdir: 'demo')
"""
THROUGH_CMAKE = "dependency('Torch', method: 'cmake', modules: ['torch'])"
THROUGH_PYTHON = """declare_dependency(
  include_directories: include_directories(site / 'torch/include'),
  dependencies: meson.get_compiler('cpp').find_library('c10', dirs: site / 'torch/lib'))"""
NANOBIND_INPUTS = """'ops.cpp', site / 'nanobind/src/nb_combined.cpp', dependencies: torch,
  include_directories: include_directories(
    site / 'nanobind/include', site / 'nanobind/ext/robin_map/include')"""
SETTINGS = """\
import os, torch
from torch.utils.cpp_extension import BuildExtension, CppExtension
{prepare}
settings = dict(ext_modules={modules}, cmdclass=dict(build_ext=BuildExtension))
"""
WITH_NANOBIND = SETTINGS.format(
    prepare="import nanobind\nhome = nanobind.__path__[0]",
    modules='[CppExtension("demo._C", ["ops.cpp", home + "/src/nb_combined.cpp"],'
    ' include_dirs=[home + "/include", home + "/ext/robin_map/include"])]',
)
WITH_CYTHON = SETTINGS.format(
    prepare="from Cython.Build import cythonize",
    modules='cythonize([CppExtension("demo._C", ["demo/_C.pyx"], include_dirs=[os.getcwd()])])',
)
PLAIN = SETTINGS.format(prepare="", modules='[CppExtension("demo._C", ["ops.cpp"])]')
SETUP = 'from setuptools import setup\nsetup(packages=["demo"], **settings)\n'
CALLED = "def build(setup_kwargs):\n    setup_kwargs.update(settings)\n"
IN_PLACE = """\
from setuptools import setup
setup(name="demo", packages=["demo"], script_args=["build_ext", "--inplace"], **settings)
"""
POETRY = """\
[build-system]
requires = ["{0}"]
build-backend = "{1}"

[tool.poetry]
name = "demo"
version = "1.0"
description = ""
authors = []
dependencies = {{ python = "^3.9", torch = "^2.7" }}
"""
CORE = POETRY.format("poetry-core", "poetry.core.masonry.api")


def pyproject(backend, *requires):
    listed = ", ".join(f'"{name}"' for name in requires)
    return PYPROJECT.format(requires=listed, backend=f'build-backend = "{backend}"')


def cmake(binding):
    declared = pyproject("scikit_build_core.build", "scikit-build-core", binding)
    return {"pyproject.toml": declared, "CMakeLists.txt": LISTS.format(binding)}


def setuptools(binding, settings):
    declared = pyproject("setuptools.build_meta", "setuptools", binding)
    return {"pyproject.toml": declared, "setup.py": settings + SETUP}


def meson(binding, torch, inputs, languages="'cpp'"):
    text = MESON.format(languages=languages, torch=torch, inputs=inputs)
    return {"pyproject.toml": pyproject("mesonpy", "meson-python", binding), "meson.build": text}


def poetry(declared, script, build):
    text = f"{declared}build = {build}\n"
    return PYBIND11 | {"pyproject.toml": text, "build.py": PLAIN + script}


KINDS = {
    "nanobind-cmake": NANOBIND | cmake("nanobind"),
    "nanobind-setuptools": NANOBIND | setuptools("nanobind", WITH_NANOBIND),
    "nanobind-meson": NANOBIND | meson("nanobind", THROUGH_PYTHON, NANOBIND_INPUTS),
    "pybind11-cmake": PYBIND11 | cmake("pybind11"),
    "pybind11-meson": PYBIND11
    | meson("pybind11", THROUGH_CMAKE, "'ops.cpp', dependencies: [torch, dependency('pybind11')]"),
    "cython-setuptools": CYTHON | setuptools("Cython", WITH_CYTHON),
    "cython-meson": CYTHON
    | meson(
        "Cython",
        THROUGH_PYTHON,
        "'demo/_C.pyx', dependencies: torch, override_options: ['cython_language=cpp']",
        "'cpp', 'cython'",
    ),
    "poetry-old": poetry(POETRY.format("poetry>=0.12", "poetry.masonry.api"), CALLED, '"build.py"'),
    "poetry-setup-file": poetry(
        CORE, CALLED, '{ script = "build.py", generate-setup-file = true }'
    ),
    "poetry-script": poetry(CORE, IN_PLACE, '{ script = "build.py", generate-setup-file = false }'),
}


@pytest.mark.parametrize("kind", KINDS)
def test_init_and_build_are_enough(tmp_path, real_env, kind):
    checks = {"demo/__init__.py": "import torch\nfrom . import _C\nassert _C.answer() == 42\n"}
    project = Project(tmp_path, real_env).write(KINDS[kind] | checks)
    project.run("init")
    project.run("build", "cpu")

    project.replace("ops.cpp", "35", "36").replace("demo/__init__.py", "42", "43")
    project.run("build", "cpu")

    assert "Requires-Dist: torch==2.13.0\n" in project.member("METADATA")
