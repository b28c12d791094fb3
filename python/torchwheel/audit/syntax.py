"""Which Python each of a wheel's files needs, by its syntax.

Ruff is asked, because a Python knows no grammar but its own, and is ten times slower to parse.
"""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ruff import find_ruff_bin

from torchwheel.audit.pythons import minor, with_torch
from torchwheel.system.process import query

_OLDEST_KNOWN = 7  # to ruff


@dataclass(frozen=True)
class NewSyntax:
    """The first place at which the oldest Python stops, and the first Python that does not."""

    path: PurePosixPath
    line: int
    what: str
    python: str


def newer_than(
    pythons: Sequence[str], files: Mapping[PurePosixPath, bytes]
) -> list[NewSyntax] | None:
    """None if ruff cannot be run. A file that no Python accepts is a template, or as good."""
    newest, paths, found = minor(with_torch()[-1]), [*files], []
    first = max(_OLDEST_KNOWN, min(map(minor, pythons), default=newest))
    if not paths or first >= newest:
        return []
    with tempfile.TemporaryDirectory(prefix="torchwheel-") as folder:
        for number, text in enumerate(files.values()):
            Path(folder, f"{number}.py").write_bytes(text)
        if (refused := _errors(folder, ["."], first)) is None:
            return None
        for later in range(first + 1, newest + 1):
            if not refused or (still := _errors(folder, [*refused], later)) is None:
                break
            for name in refused.keys() - still.keys():
                error, path = refused.pop(name), paths[int(name.removesuffix(".py"))]
                what = re.sub(r" on Python .*", "", error["message"])
                found.append(NewSyntax(path, error["location"]["row"], what, f"3.{later}"))
    return sorted(found, key=lambda it: it.path)


def _errors(folder: str, names: list[str], version: int) -> dict[str, Any] | None:
    """The first of each file. Syntax errors come with any rule, and E902 costs nothing."""
    options = ["--isolated", "--no-cache", "--no-respect-gitignore", "--exit-zero", "--select=E902"]
    options += ["--output-format=json", f"--target-version=py3{version}"]
    try:
        printed = query([find_ruff_bin(), "check", *options, *names], cwd=Path(folder), env={})
    except FileNotFoundError:
        return None
    if printed is None:
        return None
    return {Path(error["filename"]).name: error for error in reversed(json.loads(printed))}
