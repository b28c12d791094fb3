"""A serving stack: kernels, a pure-Python parent, and torch's version in a dozen other files.

`stack()` writes the releases into the templates, so what a bump must leave is `stack(NEW)`.
"""

from string import Template

from support.stubs import PLATFORM, make_wheel

# As PyPI has them.
OLD = {"torch": "2.9.0", "vision": "0.24.0", "audio": "2.9.0", "triton": "3.5.0"}
NEW = {"torch": "2.10.0", "vision": "0.25.0", "audio": "2.10.0", "triton": "3.6.0"}
NEWEST = {"torch": "2.14.1", "vision": "0.29.1", "audio": "2.11.1", "triton": "3.8.0"}
OWN = {"torch": "2.8.0", "vision": "0.23.0", "audio": "2.8.0", "triton": "3.4.0"}  # of cu126

REQUIRES = {
    "torchvision": {
        "0.23.0": "torch==2.8.0",
        "0.24.0": "torch==2.9.0",
        "0.25.0": "torch==2.10.0",
        "0.29.0": "torch==2.14.0",
        "0.29.1": "torch>=2.14.0",
    },
    "torchaudio": {
        "2.8.0": "torch==2.8.0",
        "2.9.0": "torch==2.9.0",
        "2.10.0": "torch==2.10.0",
        "2.11.0": "",
        "2.11.1": "torch>=2.11",
    },
    "torchao": {"0.14.1": "", "0.18.0": ""},
    "triton": dict.fromkeys(["3.4.0", "3.5.0", "3.6.0", "3.8.0", "3.9.0"], ""),
}
TRITON = {"2.8.0": "==3.4.0", "2.9.0": "==3.5.0", "2.10.0": "==3.6.0", "2.14.1": "~=3.8.0"}
RELEASES = {
    "cpu": list(TRITON),
    "cu126": ["2.8.0", "2.9.0", "2.10.0"],
    "cu130": ["2.9.0", "2.10.0", "2.14.1"],
}

_KERNELS = """\
[build-system]
requires = ["scikit-build-core>=1.0", "torch==@torch"]
build-backend = "scikit_build_core.build"

[project]
name = "NAME"
version = "0.3.1"
dependencies = [
    'torch==@torch',  # the same as above
]

[tool.scikit-build]
wheel.packages = ["python/kernels"]
"""

_SERVER = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "serverSUFFIX"
version = "1.2.0"
dependencies = [
  "kernelsSUFFIX==0.3.1",
  "torch==@torch ; sys_platform == 'linux'",
  "torchvision==@vision",
  "torchaudio==@audio",
  "torch_memory_saver==2.9.0",
  "pytorch-lightning==2.9.0",
]

[project.optional-dependencies]
rocm = [
  "torch==2.9.0",
]
"""

_TEMPLATES = {
    "torchwheel.toml": """\
torch = "@torch"  # what cpu and cu130 follow
source = "kernels"
parent = "server"
companions = ["torchvision==@vision", "torchaudio"]

[targets.cpu]

[targets.cu130]
suffix = ""
overrides = ["nvidia-cudnn-cu13==9.16.0.29"]

[targets.cu126]
torch = "2.8.0"
companions = ["torchvision==0.23.0"]
""",
    "kernels/pyproject_cpu.toml": _KERNELS.replace("NAME", "kernels-cpu"),
    "kernels/pyproject_cuda.toml": _KERNELS.replace("NAME", "kernels"),
    "kernels/python/kernels/__init__.py": "",
    "kernels/CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.26)
set(TORCH_SUPPORTED_VERSION_CUDA "@torch")
set(TORCH_SUPPORTED_VERSION_ROCM "2.9.0")
set(TORCH_CUDA_ARCH_LIST "9.0")
FetchContent_Declare(cutlass
  GIT_REPOSITORY https://git.example.invalid/cutlass.git
  GIT_TAG v4.2.1)
""",
    "kernels/build.sh": """\
#!/bin/bash
case "$CUDA_VERSION" in
  13.0) TORCH_VER=@torch; CU_TAG=cu130 ;;
  12.6)
    TORCH_VER=2.8.0
    CU_TAG=cu126
    ;;
esac
pip install "torch==$TORCH_VER" --index-url "$INDEX/$CU_TAG"
""",
    "server/pyproject_cpu.toml": _SERVER.replace("SUFFIX", "-cpu"),
    "server/pyproject_cuda.toml": _SERVER.replace("SUFFIX", ""),
    "server/server/__init__.py": "",
    "requirements/cpu.txt": "torch==@torch+cpu  # no CUDA here\ntorchvision==@vision+cpu\n",
    "requirements/rocm.txt": "torch==2.9.0\n",
    "constraints.txt": "triton==@triton\ntorchaudio==@audio\ntorchao==0.14.1\n",
    "docker/Dockerfile": """\
FROM ubuntu:24.04
ARG VER_TORCH=@torch
ARG TORCH_MEMORY_SAVER_VERSION=2.9.0
# torch==2.7.1 crashed on start-up
RUN pip install --no-cache-dir \\
      torch==@torch \\
      torchvision==@vision \\
      open-clip-torch==2.9.0
RUN pip install https://wheels.example.invalid/rocm6.4/torch-2.9.0%2Brocm6.4-cp312-linux.whl
""",
    "docker/Dockerfile.cu126": "RUN pip install torch==2.8.0 torchvision==0.23.0 triton==3.4.0\n",
    ".github/workflows/release.yml": """\
env:
  TORCH_VERSION: "@torch"
jobs:
  build:
    strategy:
      matrix:
        include:
          - target: cu130
            torch: @torch
          - torch: 2.8.0
            target: cu126
""",
    "README.md": """\
# Server

Needs torch 2.9+, and is built for torch == @torch.

    pip install torch==2.8.0 --index-url https://index.example.invalid/whl/cu126
""",
    "CHANGELOG.md": "## 1.2.0\n\nMoved to torch==2.9.0.\n",
    ".gitignore": "build/\n",
}


class _Template(Template):
    delimiter = "@"  # the files are full of dollars


def stack(releases=OLD):
    return {name: _Template(text).substitute(releases) for name, text in _TEMPLATES.items()}


def publish(index, releases=RELEASES):
    """Fill a loopback index with wheels that are only metadata."""
    tag = f"py3-none-{PLATFORM}"
    for variant, own in [*releases.items(), (None, list(TRITON))]:
        folder = index.variant(variant) if variant else index.default
        label = f"+{variant}" if variant else ""
        for release in own:
            on_gpu = [f"triton{TRITON[release]}", "nvidia-cuda-runtime==13.0.96"]
            requires = [] if variant == "cpu" else on_gpu
            make_wheel(folder, "torch", release + label, requires=requires, tag=tag)
        for name, bounds in REQUIRES.items():
            for release, bound in bounds.items():
                version = release if name == "triton" else release + label
                make_wheel(folder, name, version, requires=filter(None, [bound]), tag=tag)
