"""What a compile took, as a record keeps it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class FileUsage:
    """`file` is named as in the checkout. `memory` is in bytes."""

    file: str
    seconds: float
    memory: int


@dataclass(frozen=True)
class Usage:
    """`misses` counts the files that no cache had, by the reason, or by "" if none is known."""

    jobs: int = 0
    threads: int = 1
    peak_memory: int = 0  # of one file's compile
    slowest: Sequence[FileUsage] = ()
    hits: int = 0
    misses: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of_json(cls, data: Mapping[str, Any]) -> Self:
        known = {name: data[name] for name in cls.__annotations__ if name in data}
        known["slowest"] = [FileUsage(**it) for it in data.get("slowest", ())]
        return cls(**known)
