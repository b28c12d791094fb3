"""The part of the user's environment that child processes inherit."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

# These could swap the interpreter, torch or build tools that a cell was promised.
_DROPPED_PREFIXES = ("PYTHON", "PIP_", "UV_", "TORCHWHEEL_", "CONDA_", "PYTEST_", "AUDITWHEEL_")
_DROPPED = {
    "VIRTUAL_ENV", "LD_PRELOAD", "LD_LIBRARY_PATH", "LD_RUN_PATH",
    "Torch_DIR", "Torch_ROOT", "TORCH_ROOT", "TORCH_INSTALL_PREFIX", "Caffe2_DIR",
    "TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "SKBUILD_BUILD_DIR", "CMAKE_EXECUTABLE",
    # Set inside git hooks, where they would point a build at the hook's repository.
    "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE",
}  # fmt: skip
_NEVER_AN_INPUT = {"_", "PWD", "OLDPWD", "SHLVL", "PATH", "MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"}
BUILD_SCRIPT = re.compile(
    r"(^|/)(CMakeLists\.txt|Makefile|meson\.build|pyproject\w*\.toml)$|\.cmake$"
    r"|(setup|build|backend|version)[^/]*(/[^/]*)?\.py$"
)
_BUILD_FLAG = re.compile(
    r"\w*FLAGS|SKBUILD_\w+|CMAKE_(?!BUILD_PARALLEL_LEVEL)\w+|CPATH|C(PLUS)?_INCLUDE_PATH"
    r"|LIBRARY_PATH|SOURCE_DATE_EPOCH|\w*(PRETEND_VERSION|DYNAMIC_VERSIONING|PDM_BUILD)\w*"
)


def inherited() -> dict[str, str]:
    """The environment, less whatever could change which Python packages or libraries are found."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in _DROPPED and not name.startswith(_DROPPED_PREFIXES)
    }
    folders = filter(_holds_driver_or_python, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    if library_path := ":".join(folders):
        kept["LD_LIBRARY_PATH"] = library_path
    return kept


def build_flags() -> dict[str, str]:
    """The inherited variables that change what a compiler makes."""
    return {name: value for name, value in inherited().items() if _BUILD_FLAG.fullmatch(name)}


def named_in(scripts: Iterable[Path]) -> dict[str, str]:
    """A script can read any variable, as in `USE_FP8=1 torchwheel build`, but must name it."""
    texts = (script.read_text(errors="replace") for script in scripts if script.is_file())
    words = {word for text in texts for word in re.findall(r"\w+", text)} - _NEVER_AN_INPUT
    return {name: value for name, value in inherited().items() if name in words}


def search_path(*entries: str | Path | None) -> str:
    """Join entries as PATH does, leaving out the empty ones, which would mean "here"."""
    return os.pathsep.join(str(entry) for entry in entries if entry)


def _holds_driver_or_python(folder: str) -> bool:
    """Containers reach the GPU driver, and some Pythons their own library, only this way."""
    patterns = ("libcuda.so.1", "libpython3*.so*")
    return bool(folder) and any(any(Path(folder).glob(pattern)) for pattern in patterns)
