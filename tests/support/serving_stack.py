"""A project in the shape of SGLang: a parent in `python/`, and its kernels in `kernels/`."""

_KERNELS = """\
[build-system]
requires = ["scikit-build-core", "torch==2.13.0"]
build-backend = "scikit_build_core.build"

[project]
name = "NAME"
version = "0.3.0"
dependencies = ["torch==2.13.0"]

[tool.scikit-build]
wheel.packages = ["python/serve_kernels"]
wheel.py-api = "py3"
"""

STACK = {
    ".gitignore": "dist\n",
    "python/pyproject.toml": """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "serve"
version = "1.2.0"
dependencies = ["serve-kernels==0.3.0"]
""",
    "python/serve/__init__.py": "from serve_kernels import block_hash, numa_nodes\n",
    "kernels/pyproject.toml": _KERNELS.replace("NAME", "serve-kernels")
    + "cmake.define.TORCHWHEEL_CUDA = true\n",
    "kernels/pyproject_cpu.toml": _KERNELS.replace("NAME", "serve-kernels-cpu"),
    "kernels/CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.26)
project(serve_kernels CXX)
include(cmake/TorchWheel.cmake)

include(FetchContent)
FetchContent_Declare(xxhash URL http://127.0.0.1:1/xxhash.tar.gz)
FetchContent_MakeAvailable(xxhash)

torchwheel_add_library(common_ops DESTINATION serve_kernels SOURCES csrc/ops.cpp)
target_include_directories(common_ops PRIVATE "${xxhash_SOURCE_DIR}/deps/xxhash")
target_link_libraries(common_ops PRIVATE numa)
if(TORCHWHEEL_CUDA)
  target_sources(common_ops PRIVATE csrc/scale.cu)
  torchwheel_add_library(hopper_ops DESTINATION serve_kernels SOURCES csrc/hopper.cu)
  set_target_properties(hopper_ops PROPERTIES CUDA_ARCHITECTURES 90a-real)
  target_link_libraries(hopper_ops PRIVATE cuda)
endif()
""",
    "kernels/csrc/ops.cpp": """\
#define XXH_INLINE_ALL
#include <numa.h>
#include <torch/library.h>
#include <xxhash.h>

static int64_t numa_nodes() { return numa_available() < 0 ? 1 : numa_max_node() + 1; }
static int64_t block_hash(std::string text) { return XXH32(text.data(), text.size(), 0); }

TORCH_LIBRARY(serve_kernels, m) {
  m.def("numa_nodes", &numa_nodes);
  m.def("block_hash", &block_hash);
}
""",
    "kernels/csrc/scale.cu": """\
__global__ void scale(float* x, float by) { x[threadIdx.x] *= by; }
[[gnu::visibility("default")]] void launch_scale(float* x) { scale<<<1, 32>>>(x, 2); }
""",
    "kernels/csrc/hopper.cu": """\
#include <cuda.h>

__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }

[[gnu::visibility("default")]] int launch_fence(CUtensorMap* map, void* address) {
  fence<<<1, 128>>>();
  return cuTensorMapReplaceAddress(map, address);
}
""",
    "kernels/python/serve_kernels/__init__.py": """\
from pathlib import Path

import torch

torch.ops.load_library(Path(__file__).with_name("common_ops.so"))
if torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0):
    torch.ops.load_library(Path(__file__).with_name("hopper_ops.so"))

block_hash, numa_nodes = torch.ops.serve_kernels.block_hash, torch.ops.serve_kernels.numa_nodes
""",
    "kernels/tests/check.py": """\
import serve

assert serve.numa_nodes() >= 1
assert serve.block_hash("") == 0x02CC5D05
print("it works")
""",
}
