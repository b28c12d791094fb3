"""A toolchain file is the one way by which the environment can set any variable of CMake."""

import os
from collections.abc import Sequence
from pathlib import Path

from torchwheel.system import storage


def literal(value: str | Path) -> str:
    return f"[==[{value}]==]"


def with_toolchain_file(env: dict[str, str], file: Path, lines: Sequence[str]) -> dict[str, str]:
    """CMake then runs those lines, and after them the file that `env` named before."""
    if own := env.get("CMAKE_TOOLCHAIN_FILE"):
        lines = [*lines, f"include({literal(own)})"]
    text = os.fsencode("\n".join([*lines, ""]))
    if not file.exists() or file.read_bytes() != text:  # or CMake would run again
        storage.write_atomically(file, text)
    return env | {"CMAKE_TOOLCHAIN_FILE": str(file)}
