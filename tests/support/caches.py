"""Tiny projects that show any trace of a folder or a cache, and a count of real compiles."""

import hashlib
import os
import re
from pathlib import Path

from support.projects import CMAKE, PYPROJECT, Project
from support.stubs import stub_torch
from torchwheel.toolchain.conda import toolchains_folder

HOST = """\
#include <cassert>
#include <vector>
#include <stub.h>
#include "where.h"
namespace { std::vector<int> numbers(3); }
extern "C" int answer() { assert(numbers.at(1) == 0); return torch_release(); }
extern "C" { const char *said[] = {__FILE__, header(), __DATE__ __TIME__}; }
extern "C" int line() { return __builtin_LINE(); }
"""
KERNEL = """\
#include <cassert>
#include "where.h"
namespace { __global__ void fill(int *to) { assert(to); *to = threadIdx.x; } }
extern "C" const char *launch(int *to) { fill<<<1, 1>>>(to); return to ? __FILE__ : header(); }
"""
LISTS = """\
cmake_minimum_required(VERSION 3.26)
project(demo CXX)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import torch; print(torch.__path__[0], end='')"
  OUTPUT_VARIABLE torch COMMAND_ERROR_IS_FATAL ANY)
if(DEFINED ENV{CUDACXX})
  enable_language(CUDA)
  set(kernels csrc/kernel.cu)
endif()
add_library(_C MODULE csrc/host.cpp ${kernels})
target_compile_options(_C PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)
set_target_properties(_C PROPERTIES PREFIX "" INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_options(_C PRIVATE -UNDEBUG)
target_include_directories(_C PRIVATE "${torch}/include" include)
target_link_libraries(_C PRIVATE "${torch}/lib/libc10.so")
install(TARGETS _C DESTINATION demo)
"""
# As torch's BuildExtension does it: absolute paths, from the folder of the objects, never stripped.
SETUP = """\
import os, subprocess, torch
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

here, lib = os.path.abspath("."), torch.__path__[0] + "/lib"
includes = [here + "/include", torch.__path__[0] + "/include"]

class Build(build_ext):
    def get_ext_filename(self, name):
        return name.replace(".", "/") + ".so"

    def build_extension(self, extension):
        if nvcc := os.environ.get("PYTORCH_NVCC"):
            output = f"{self.build_temp}{here}/csrc/kernel.o"
            os.makedirs(os.path.dirname(output), exist_ok=True)
            command = [nvcc, "-c", here + "/csrc/kernel.cu", "-o", output, "-I" + includes[0]]
            for arch in os.environ["TORCH_CUDA_ARCH_LIST"].replace(".", "").split(";"):
                command.append(f"-gencode=arch=compute_{arch},code=sm_{arch}")
            subprocess.check_call([*command, "-Xcompiler", "-fPIC,-g"], cwd=self.build_temp)
            extension.extra_objects = [output, os.environ["CUDA_HOME"] + "/lib/libcudart_static.a"]
        extension.sources = [*map(os.path.abspath, extension.sources)]
        super().build_extension(extension)

library = Extension(
    "demo._C", ["csrc/host.cpp"], include_dirs=includes, libraries=["c10"],
    library_dirs=[lib], runtime_library_dirs=[lib], extra_compile_args=["-g", "-UNDEBUG"],
)
setup(ext_modules=[library], cmdclass={"build_ext": Build})
"""
BACKENDS = {
    "cmake": {"pyproject.toml": CMAKE["pyproject.toml"], "CMakeLists.txt": LISTS},
    "setuptools": {
        "pyproject.toml": PYPROJECT.format(
            requires='"setuptools"', backend='build-backend = "setuptools.build_meta"'
        ),
        "setup.py": SETUP,
        "MANIFEST.in": "graft csrc\ngraft include\n",
    },
}


class Runners:
    """Clones of one commit, with a stub torch and the user's package index and toolchains."""

    def __init__(self, folder, real_env, backend="cmake", target="cpu", keys=""):
        self.folder = folder
        stub_torch(folder / "wheelhouse", variant=target)
        own = ("CCACHE_", "SCCACHE_", "UV_FIND_LINKS", "TORCHWHEEL_COMPILER_CACHE")
        env = {name: value for name, value in real_env.items() if not name.startswith(own)}
        env |= {"PIP_FIND_LINKS": str(folder / "wheelhouse"), "TORCHWHEEL_TORCH_INDEX": "pypi"}
        env |= {"SCCACHE_CONF": os.devnull, "TORCHWHEEL_EMULATOR": ""}
        env["NO_PROXY"] = f"127.0.0.1,{env.get('NO_PROXY', '')}"
        archs = "" if target == "cpu" else 'archs = ["8.0"]\n'
        files = {
            "torchwheel.toml": f'torch = "2.13.0"\n{keys}\n[targets.{target}]\n{archs}',
            ".gitignore": "dist\n",
            "src/demo/__init__.py": CMAKE["src/demo/__init__.py"],
            "include/where.h": "static inline const char *header() { return __FILE__; }\n",
            "csrc/host.cpp": HOST,
            "csrc/kernel.cu": KERNEL,
        }
        self.origin = Project(folder / "origin", env).write(files | BACKENDS[backend]).commit()

    def clone(self, name, cache="", storage="cache"):
        """`cache` overrides the key. Clones that name one `storage` share their cache folder."""
        self.origin.git("clone", "--quiet", ".", self.folder / name)
        if not (shared := self.folder / storage).exists():
            (shared / "toolchains").mkdir(parents=True)
            for part in [*toolchains_folder().glob("*/"), toolchains_folder().parent / "bytecode"]:
                if part.exists():  # what else is needed is installed here, and goes with the test
                    (shared / part.relative_to(toolchains_folder().parent)).symlink_to(part)
        own = {"TORCHWHEEL_CACHE_DIR": str(shared), "TORCHWHEEL_COMPILER_CACHE": cache}
        return Project(self.folder / name, self.origin.env | own)


def wheel_hash(project):
    (wheel,) = project.root.glob("dist/*.whl")
    return hashlib.sha256(wheel.read_bytes()).hexdigest()


def stored(project):
    """The objects in its cache folder. Each compile that is no hit adds one, or writes it anew."""
    folder = Path(project.env["TORCHWHEEL_CACHE_DIR"], "ccache/torchwheel")
    files = (it for it in folder.rglob("*") if it.is_file() and "tmp" not in it.parts[-2:])
    return {it: it.stat().st_ino for it in files if _is_result(it)}


def _is_result(file):
    if "sccache" in file.parts[-4:-3]:
        return bool(re.fullmatch(r"[0-9a-f]{64}", file.name))
    return file.read_bytes()[:4] == b"\xcc\xac\x01\x00"  # ccache's magic, version and kind


def usage(project, kind, folder="*"):
    """What the cache says of the last build in the work folder."""
    (work,) = project.root.glob(f".torchwheel/work/{folder}/tree")
    return kind(work.parent, "").usage()
