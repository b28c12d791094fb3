"""In a build venv: notes the programs that Python starts, and the staged files that it reads."""

# It starts with every Python of a build, and pathlib is slow to import.

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import Any

_LIBRARY = (os.path.dirname(os.__file__), "<frozen")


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
                note(read=path, is_own=event == "exec" or _reader().startswith(staged))

    sys.addaudithook(hear)


def _reader() -> str:
    """The file of the code that opens one. To copy a file is not to build from it."""
    frame = sys._getframe(2)  # noqa: SLF001
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARY):
        if frame.f_globals.get("__name__") == "shutil":
            return ""
        frame = frame.f_back
    name = frame.f_code.co_filename
    # Setuptools runs setup.py as a nameless string.
    return os.path.abspath(frame.f_globals.get("__file__", "/") if name == "<string>" else name)


def _torch_manifest(words: list[str], folder: str) -> str | None:
    """Torch writes the next extension's over it. A generator's stays, and is ninja's to renew."""
    if os.path.basename(words[0]) != "ninja" or {"-C", "-f"}.intersection(words):
        return None
    if any(os.path.exists(os.path.join(folder, it)) for it in ("CMakeCache.txt", "meson-info")):
        return None
    with open(os.path.join(folder, "build.ninja"), "rb") as file:
        return os.fsdecode(file.read())
