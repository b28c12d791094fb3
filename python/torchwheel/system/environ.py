"""The part of the user's environment that child processes inherit."""

import os
import re
from pathlib import Path

# These could swap the interpreter, torch or build tools that a cell was promised.
_DROPPED_PREFIXES = ("PYTHON", "PIP_", "UV_", "CONDA_", "PYTEST_", "AUDITWHEEL_")
# A project may use the prefix for variables of its own.
_OURS = re.compile(
    r"TORCHWHEEL_(TARGET|FLAVOUR|TORCH_\w+|STABLE_ABI|CACHE_DIR|CONDA_CHANNEL|SOURCE|SKIP_\w+"
    r"|(SITE_)?PACKAGES|PREFIXES|GLIBC|OLD_CPU|EMULAT(OR|ED)|DRIVER_STUB|TIMEOUT|RUN"
    r"|GPUS(_ASKED)?|COMPILER_CACHE|SCCACHE)"
)
_DROPPED = {
    "VIRTUAL_ENV", "LD_PRELOAD", "LD_LIBRARY_PATH", "LD_RUN_PATH",
    "Torch_DIR", "Torch_ROOT", "TORCH_ROOT", "TORCH_INSTALL_PREFIX", "Caffe2_DIR",
    "TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "SKBUILD_BUILD_DIR", "CMAKE_EXECUTABLE",
    # Set inside git hooks, where they would point a build at the hook's repository.
    "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE",
}  # fmt: skip


def inherited() -> dict[str, str]:
    """The environment, less whatever could change which Python packages or libraries are found."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not (name in _DROPPED or name.startswith(_DROPPED_PREFIXES) or _OURS.fullmatch(name))
    }
    folders = filter(_holds_driver_or_python, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    if library_path := ":".join(folders):
        kept["LD_LIBRARY_PATH"] = library_path
    return kept


def search_path(*entries: str | Path | None) -> str:
    """Join entries as PATH does, leaving out the empty ones, which would mean "here"."""
    return os.pathsep.join(str(entry) for entry in entries if entry)


def _holds_driver_or_python(folder: str) -> bool:
    """Containers reach the GPU driver, and some Pythons their own library, only this way."""
    patterns = ("libcuda.so.1", "libze_intel_gpu.so.1", "libpython3*.so*")
    return bool(folder) and any(any(Path(folder).glob(pattern)) for pattern in patterns)
