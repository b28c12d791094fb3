"""A small classic-ABI project for a real torch, written the way that such projects tend to be."""

CLASSIC = {
    "torchwheel.toml": """\
torch = "2.13.0"
smoke = "smoke.py"

[targets.cpu]

[targets.cu130]
suffix = ""
archs = ["Hopper"]
""",
    # A loose pin, and no wheel.packages.
    "pyproject.toml": """\
[build-system]
requires = ["scikit-build-core", "torch>=2.7.1"]
build-backend = "scikit_build_core.build"

[project]
name = "classic"
version = "1.0"
dependencies = ["torch>=2.7.1"]
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.26)
project(classic CXX)
set(CMAKE_CXX_STANDARD 20)
find_package(Torch REQUIRED)
add_library(ops MODULE ops.cpp)
if(TORCH_CUDA_LIBRARIES)
  target_sources(ops PRIVATE kernel.cu)
endif()
target_link_libraries(ops PRIVATE ${TORCH_LIBRARIES})
install(TARGETS ops DESTINATION classic)
""",
    "ops.cpp": """\
#include <torch/library.h>
static int64_t twice(int64_t number) { return 2 * number; }
TORCH_LIBRARY(classic, m) { m.def("twice", &twice); }
""",
    "kernel.cu": """\
__global__ void clear(float* x) { x[threadIdx.x] = 0; }
void launch(float* x) { clear<<<1, 32>>>(x); }
""",
    "src/classic/__init__.py": """\
import pathlib, torch
torch.ops.load_library(pathlib.Path(__file__).with_name("libops.so"))
twice = torch.ops.classic.twice
""",
    "smoke.py": "import classic\nassert classic.twice(21) == 42\n",
}
