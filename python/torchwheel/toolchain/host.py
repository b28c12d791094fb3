"""The machine's own compilers."""

import os
import shutil
from pathlib import Path

from torchwheel.errors import BuildError
from torchwheel.job import Job
from torchwheel.toolchain.model import Compiler, Toolkit


def compiler(job: Job) -> Compiler:
    return Compiler.at(_program(job, "CC", "cc"), _program(job, "CXX", "c++"))


def chosen_toolkit(job: Job) -> Toolkit | None:
    """The toolkit that the user named. An nvcc that merely is on the PATH is never taken."""
    if _variable(job, "CUDACXX"):
        nvcc = _program(job, "CUDACXX", "nvcc")
        around_it = nvcc.resolve().parent.parent
        return Toolkit.at(Path(_variable(job, "CUDA_HOME") or around_it), nvcc, "CUDACXX")
    if home := _variable(job, "CUDA_HOME"):
        if not (nvcc := Path(home, "bin", "nvcc")).is_file():
            raise BuildError(
                f"CUDA_HOME is {home}, which has no bin/nvcc",
                fix="correct it, or unset it to use the toolkit that torchwheel installs",
            )
        return Toolkit.at(Path(home), nvcc, "CUDA_HOME")
    return None


def _variable(job: Job, name: str) -> str | None:
    return job.cell.target.env.get(name, os.environ.get(name))


def _program(job: Job, variable: str, default: str) -> Path:
    name = _variable(job, variable) or default
    if not (found := shutil.which(name)):
        raise BuildError(
            f"there is no compiler named {name!r}",
            fix=f"install one (build-essential, gcc-c++), or set {variable} to a single program",
        )
    return Path(found).absolute()
