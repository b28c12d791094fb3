"""A CMake project of many files, none of which a compiler cache has seen."""

import uuid
from pathlib import Path

from torchwheel.system import storage

SMALL_HEADER = "c10/core/ScalarType.h"
PROJECT = {
    "torchwheel.toml": 'torch = "2.13.0"\n[targets.cpu]\n',
    ".gitignore": "dist/\n",
    "pyproject.toml": """\
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "many"
version = "1"
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.26)
project(many CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Torch REQUIRED)
file(GLOB sources csrc/*.cpp)
add_library(many SHARED ${sources})
target_link_libraries(many PRIVATE ${TORCH_LIBRARIES})
install(TARGETS many DESTINATION many)
""",
    "many/__init__.py": "import torch\n",
}
SOURCE = """\
#include <{header}>
size_t f_{salt}() {{ return c10::getDtypeNames(c10::kFloat).first.size(); }}
"""


def write_project(folder: Path, files: int, header: str = SMALL_HEADER) -> None:
    sources = {
        f"csrc/{number}.cpp": SOURCE.format(header=header, salt=uuid.uuid4().hex)
        for number in range(files)
    }
    for file, text in (PROJECT | sources).items():
        storage.write_atomically(folder / file, text)
