"""The record beside the work folders of what was checked on which bytes."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

from torchwheel import storage

FORMAT = 1


@dataclass(frozen=True)
class Record:
    """One file in `dist/`. It holds no path of the builder, so it can travel with that file."""

    file: str
    sha256: str
    size: int
    distribution: str
    version: str
    target: str
    torch: str
    cells: list[str]
    checked: list[str]
    not_checked: list[str]
    notes: list[str]

    def save(self, path: Path) -> None:
        storage.write_atomically(
            path, json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n"
        )

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """None if it is absent, damaged or of a newer format: it then vouches for nothing."""
        try:
            data = json.loads(storage.read_stamp(path) or "")
            known = {f.name: data[f.name] for f in fields(cls) if f.name in data}
            return cls(**known) if data["format"] <= FORMAT else None
        except (ValueError, TypeError, KeyError):
            return None
