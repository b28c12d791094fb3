"""In a build venv: notes the programs that Python starts, and the staged files that it reads."""

# It starts with every Python of a build, and pathlib is slow to import.

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import Any

_PACKERS = {
    "shutil", "zipfile", "tarfile", "wheel", "setuptools", "distutils", "scikit_build_core",
    "skbuild", "hatchling", "mesonpy", "flit_core", "poetry", "pdm",
}  # fmt: skip
_PASSING = {"pathlib", "codecs", "tokenize", "io", "os", "contextlib", "configparser"}


def start(journal: str, work: str) -> None:
    """The journal is there only while the backend runs."""
    if not os.path.exists(journal):
        return
    staged = tuple(f"{work}/{name}/" for name in ("tree", "parent/tree", "sources"))

    def note(**entry: object) -> None:
        descriptor = os.open(journal, os.O_WRONLY | os.O_APPEND)
        os.write(descriptor, f"{json.dumps(entry)}\n".encode())
        os.close(descriptor)

    def started(_program: object, given: Any, cwd: Any, env: Any) -> None:  # noqa: ANN401
        words, folder = [*map(os.fsdecode, given)], os.path.abspath(os.fsdecode(cwd or "."))
        variables = {os.fsdecode(k): os.fsdecode(v) for k, v in (env or os.environ).items()}
        note(command=words, cwd=folder, env=variables, manifest=_torch_manifest(words, folder))

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in {"open", "exec", "subprocess.Popen"}:
            return
        # A descriptor in place of a name, or a script that Python opens before it has any frame.
        with contextlib.suppress(OSError, TypeError, AttributeError, ValueError):
            if event == "subprocess.Popen":
                started(*arguments)
                return
            name = arguments[0].co_filename if event == "exec" else os.fsdecode(arguments[0])
            if (path := os.path.abspath(name)).startswith(staged) and not name.startswith("<"):
                note(read=path, is_used=event == "exec" or not _is_packing())

    sys.addaudithook(hear)


def _is_packing() -> bool:
    """Whether the code that opens a file only copies it, or puts it in the wheel."""
    frame = sys._getframe(2)  # noqa: SLF001
    while (package := frame.f_globals.get("__name__", "").partition(".")[0]) not in _PACKERS:
        if package not in _PASSING or not frame.f_back:
            return False
        frame = frame.f_back
    return True


def _torch_manifest(words: list[str], folder: str) -> str | None:
    """Torch writes the next extension's over it. A generator's stays, and is ninja's to renew."""
    if os.path.basename(words[0]) != "ninja" or {"-C", "-f"}.intersection(words):
        return None
    if any(os.path.exists(os.path.join(folder, it)) for it in ("CMakeCache.txt", "meson-info")):
        return None
    with open(os.path.join(folder, "build.ninja"), "rb") as file:
        return os.fsdecode(file.read())
