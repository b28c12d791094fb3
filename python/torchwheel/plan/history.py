"""What earlier builds tell of a cell's compilation: the wheel that it gave, and its time.

It only decides which cells share a job, so it need not be current, and what is damaged is left out.
"""

import contextlib
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from packaging.utils import parse_wheel_filename

from torchwheel.system.storage import Workspace

FORMAT = 1
_DAMAGED = (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True)
class Seen:
    """`seconds` is 0 if it is not known. `noted` is when, in seconds since 1970."""

    cell: str
    target: str
    wheel: str
    seconds: float
    noted: float

    def __post_init__(self) -> None:
        parse_wheel_filename(self.wheel)
        is_named = isinstance(self.cell, str) and isinstance(self.target, str)
        if not (is_named and math.isfinite(self.seconds + self.noted) and self.seconds >= 0):
            raise ValueError(self)


def read_history(workspace: Workspace) -> dict[str, Seen]:
    """By cell, oldest first: its last wheel, and its longest time.

    The longest is that of a cold cache. It hardly changes from run to run, so the jobs stay as
    they are, and find their caches again.
    """
    records = [
        *workspace.record("").parent.glob("*.whl.json"),
        *workspace.parts.glob("*/*.whl.json"),
    ]
    found: list[Seen] = []
    for paths, read in ((records, _in_record), (workspace.times.glob("*.json"), _in_times)):
        for path in paths:
            with contextlib.suppress(*_DAMAGED):
                found += [*read(json.loads(path.read_bytes()), path)]
    history: dict[str, Seen] = {}
    for seen in sorted(found, key=lambda it: (it.noted, it.wheel, it.cell)):
        earlier = history.pop(seen.cell, seen)
        history[seen.cell] = replace(seen, seconds=max(seen.seconds, earlier.seconds))
    return history


def as_times(history: Iterable[Seen]) -> dict[str, object]:
    """The contents of a file in the workspace's `times`."""
    return {"format": FORMAT, "times": [*map(asdict, history)]}


def _in_times(data: dict[str, Any], _path: Path) -> Iterator[Seen]:
    for entry in data["times"] if data["format"] <= FORMAT else ():
        yield Seen(*(entry[name] for name in Seen.__annotations__))


def _in_record(data: dict[str, Any], path: Path) -> Iterator[Seen]:
    # A bundle is not compiled: its parts have the times.
    seconds = 0 if data.get("bundle") else data.get("compile_seconds") or 0
    for cell in data["cells"] if data["role"] == "extension" else ():
        yield Seen(cell, data["target"], data["file"], seconds, path.stat().st_mtime)
