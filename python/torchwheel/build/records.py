"""The records, beside the work folders, of what was checked on which bytes."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Literal, Self

from torchwheel.system import storage

FORMAT = 1

Role = Literal["extension", "parent", "sdist"]


@dataclass(frozen=True)
class Record:
    """One file in `dist/`. It holds no path of the builder, so it can travel with that file."""

    file: str
    sha256: str
    size: int
    role: Role
    distribution: str
    version: str
    target: str
    torch: str
    revision: str | None
    dirty: bool
    locked: bool
    inputs: str | None  # their fingerprint, or None if they changed during the build
    cells: list[str]
    checked: list[str]
    not_checked: list[str]
    notes: list[str]

    def save(self, path: Path) -> None:
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=2)
        storage.write_atomically(path, text + "\n")

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """None if it is absent, damaged or of a newer format: it then vouches for nothing."""
        try:
            data = json.loads(storage.read_stamp(path) or "")
            known = {f.name: data[f.name] for f in fields(cls) if f.name in data}
            return cls(**known) if data["format"] <= FORMAT else None
        except (ValueError, TypeError, KeyError):
            return None

    def describes(self, path: Path) -> bool:
        return path.is_file() and path.name == self.file and storage.sha256_of(path) == self.sha256


def delivered(workspace: storage.Workspace, inputs: str) -> Iterator[Record]:
    """The files in `dist/` that were made from these inputs, and have not changed since."""
    for path in sorted(workspace.dist.glob("*")):
        record = Record.load(workspace.record(path.name))
        if record and record.inputs == inputs and record.describes(path):
            yield record
