"""The memory that a target's files were seen to need, and how many compiles fit by that."""

import itertools
import json
import statistics
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from torchwheel.plan import Cell
from torchwheel.system import storage
from torchwheel.system.resources import Resources

_USABLE = 0.85  # of the memory. The rest is for the backend, the system and a file that has grown.


@dataclass(frozen=True)
class MemoryUse:
    """In bytes, by file. It `is_whole` once a build has compiled the project from nothing."""

    files: Mapping[str, int] = field(default_factory=dict)
    is_whole: bool = False
    has_threads: bool = False  # the project gives nvcc a number of its own

    @classmethod
    def load(cls, workspace: storage.Workspace, cell: Cell) -> Self:
        try:
            return cls(**json.loads(storage.read_stamp(_place(workspace, cell)) or "{}"))
        except (TypeError, ValueError):  # damaged, or from another release
            return cls()

    def save(self, workspace: storage.Workspace, cell: Cell) -> None:
        storage.write_atomically(_place(workspace, cell), json.dumps(asdict(self)))

    def jobs(self, cell: Cell, resources: Resources) -> int:
        """As many as fit even if the files that need most come together."""
        totals = itertools.accumulate(self._largest(cell, resources.cores))
        return max(1, sum(total <= self._room(resources) for total in totals))

    def threads(self, cell: Cell, resources: Resources, jobs: int) -> int:
        """For nvcc, one for each arch as far as memory is left over. They shorten the last file."""
        has_kernels = any(name.endswith(".cu") for name in self.files)
        if self.has_threads or not (self.is_whole and has_kernels):
            return 1
        fitting = int(self._room(resources) // sum(self._largest(cell, jobs)))
        return max(1, min(len(cell.target.archs), resources.cores, fitting))

    def _largest(self, cell: Cell, number: int) -> list[int]:
        known, guess = sorted(self.files.values(), reverse=True), cell.accelerator.compile_memory
        if self.is_whole and known:
            return [*known, *[int(statistics.median(known))] * number][:number]
        return [max(guess, it) for it in (*known, *[guess] * number)][:number]

    def _room(self, resources: Resources) -> float:
        return resources.memory * (_USABLE if self.files else 1)  # the guess is a generous one


def _place(workspace: storage.Workspace, cell: Cell) -> Path:
    """One for a target's Pythons and releases, which differ little. It outlives `clean`."""
    return workspace.folder / "memory" / f"{cell.target.name}-{cell.platform.machine}.json"
