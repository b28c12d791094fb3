"""The machine's own compilers."""

import os
import shutil
from pathlib import Path

from torchwheel.errors import BuildError
from torchwheel.plan.config import Target
from torchwheel.toolchain.model import Compiler


def compiler(target: Target) -> Compiler:
    return Compiler.at(program(target, "CC", "cc"), program(target, "CXX", "c++"))


def setting(target: Target, name: str) -> str | None:
    return target.env.get(name, os.environ.get(name))


def program(target: Target, variable: str, default: str) -> Path:
    name = setting(target, variable) or default
    if not (found := shutil.which(name)):
        raise BuildError(
            f"there is no compiler named {name!r}",
            fix=f"install one (build-essential, gcc-c++), or set {variable} to a single program",
        )
    return Path(found).absolute()
