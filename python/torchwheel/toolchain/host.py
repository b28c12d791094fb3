"""The machine's own compilers."""

import os
import shutil
from pathlib import Path

from torchwheel.errors import BuildError
from torchwheel.plan.config import Target
from torchwheel.toolchain.model import Compiler, Toolkit


def compiler(target: Target) -> Compiler:
    return Compiler.at(_program(target, "CC", "cc"), _program(target, "CXX", "c++"))


def chosen_toolkit(target: Target) -> Toolkit | None:
    """The toolkit that the user named. An nvcc that merely is on the PATH is never taken."""
    if _variable(target, "CUDACXX"):
        nvcc = _program(target, "CUDACXX", "nvcc")
        around_it = nvcc.resolve().parent.parent
        return Toolkit.at(Path(_variable(target, "CUDA_HOME") or around_it), nvcc, "CUDACXX")
    if home := _variable(target, "CUDA_HOME"):
        if not (nvcc := Path(home, "bin", "nvcc")).is_file():
            raise BuildError(
                f"CUDA_HOME is {home}, which has no bin/nvcc",
                fix="correct it, or unset it to use the toolkit that torchwheel installs",
            )
        return Toolkit.at(Path(home), nvcc, "CUDA_HOME")
    return None


def _variable(target: Target, name: str) -> str | None:
    return target.env.get(name, os.environ.get(name))


def _program(target: Target, variable: str, default: str) -> Path:
    name = _variable(target, variable) or default
    if not (found := shutil.which(name)):
        raise BuildError(
            f"there is no compiler named {name!r}",
            fix=f"install one (build-essential, gcc-c++), or set {variable} to a single program",
        )
    return Path(found).absolute()
