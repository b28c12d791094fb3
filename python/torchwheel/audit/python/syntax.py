"""Which Python each of a wheel's files needs, by its syntax.

Ruff is asked, because a Python knows no grammar but its own, and is ten times slower to parse.
"""

import contextlib
import functools
import importlib.util
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ruff import find_ruff_bin

from torchwheel.audit.python.interpreters import minor, with_torch
from torchwheel.system.process import query

_OLDEST_KNOWN = 7  # to ruff
_BATCH = 256 << 10


@dataclass(frozen=True)
class NewSyntax:
    """Where the oldest Python stops, and the first Python that does not, if there is one."""

    path: PurePosixPath
    line: int
    what: str
    python: str


@contextlib.contextmanager
def checking(
    pythons: Sequence[str], files: Mapping[PurePosixPath, bytes]
) -> Iterator[Callable[[], list[NewSyntax] | None]]:
    """Ruff runs meanwhile. What is yielded waits for it, and gives None if it cannot be run."""
    first = max(_OLDEST_KNOWN, min(map(minor, pythons), default=_newest()))
    batches = _batches(files.values() if first < _newest() else ())
    with tempfile.TemporaryDirectory(prefix="torchwheel-") as folder, ThreadPoolExecutor() as pool:
        # Nearly every wheel is clean, and ruff sees that sooner in a few long files.
        names = _write(folder, map(b"\n".join, batches))
        started = pool.submit(_errors, folder, names, first)

        def result() -> list[NewSyntax] | None:
            if (refused := started.result()) is None:
                return None
            suspects = [text for number in refused for text in batches[number]]
            found = _first_pythons(folder, suspects, first)
            return [NewSyntax(path, *found[text]) for path, text in files.items() if text in found]

        yield functools.cache(result)


def _newest() -> int:
    return minor(with_torch()[-1])


def _batches(texts: Iterable[bytes]) -> list[list[bytes]]:
    batches: defaultdict[int, list[bytes]] = defaultdict(list)
    size = 0
    for text in filter(None, dict.fromkeys(texts)):
        batches[size // _BATCH].append(text)
        size += len(text)
    return [*batches.values()]


def _first_pythons(
    folder: str, texts: Sequence[bytes], first: int
) -> dict[bytes, tuple[int, str, str]]:
    names, found = _write(folder, map(_as_utf8, texts)), {}
    refused = _errors(folder, names, first) or {}
    first_errors = dict(refused)
    for later in range(first + 1, _newest() + 1):
        if (still := _errors(folder, [names[number] for number in refused], later)) is None:
            break
        for number in refused.keys() - still.keys():
            del refused[number]
            found[number] = f"3.{later}"
    return {
        texts[n]: (
            error["location"]["row"],
            error["message"].partition(" on Python ")[0],
            found.get(n, ""),
        )
        for n, error in first_errors.items()
    }


def _as_utf8(text: bytes) -> bytes:
    """Ruff reads nothing else, and Python heeds a coding line."""
    with contextlib.suppress(SyntaxError, ValueError, LookupError):
        return importlib.util.decode_source(text).encode()
    return text


def _write(folder: str, texts: Iterable[bytes]) -> list[str]:
    names = []
    for number, text in enumerate(texts):
        names.append(f"{number}.py")
        Path(folder, names[-1]).write_bytes(text)
    return names


def _errors(folder: str, names: list[str], version: int) -> dict[int, Any] | None:
    """The first of each file. Syntax errors come with any rule, and E902 costs nothing."""
    if not names:
        return {}
    options = ["--isolated", "--no-cache", "--no-respect-gitignore", "--exit-zero", "--select=E902"]
    options += ["--output-format=json", f"--target-version=py3{version}"]
    listing = Path(folder, "names")  # there may be too many for a command line
    listing.write_text("\n".join(names), encoding="ascii")
    env = {"SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}  # none of ruff's; Windows needs this
    try:
        printed = query(
            [find_ruff_bin(), "check", *options, f"@{listing}"], cwd=Path(folder), env=env
        )
    except FileNotFoundError:
        return None
    if printed is None:
        return None
    return {int(Path(error["filename"]).stem): error for error in reversed(json.loads(printed))}
