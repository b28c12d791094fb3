"""Find the interpreter for a Python version such as `3.12` or `3.14t`."""

import os
import re
import sys
from pathlib import Path

from torchwheel.variants import RUNNING_PYTHON


def find_python(version: str) -> str:
    """An interpreter's path, or else the bare version, for uv to find or download."""
    if version == RUNNING_PYTHON:
        return os.path.realpath(sys.executable)
    return str(_in_pyenv(version) or version)


def lacks_headers(interpreter: str, version: str) -> bool:
    """Distributions put Python.h in a package of its own."""
    path = Path(interpreter)
    return path.is_absolute() and not any(
        path.parent.parent.glob(f"include/python{version}/Python.h")
    )


def _in_pyenv(version: str) -> Path | None:
    """Uv sees only pyenv's shims, and those fail for every version but the selected one."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    number, free_threaded, _ = version.partition("t")
    name = re.compile(rf"{re.escape(number)}\.(\d+){free_threaded}")
    by_patch = {
        int(m[1]): path for path in root.glob("versions/*") if (m := name.fullmatch(path.name))
    }
    return by_patch[max(by_patch)] / "bin" / "python" if by_patch else None
