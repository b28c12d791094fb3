"""How much disk some files take, and how much of it removing them gives back."""

import contextlib
import os
import stat
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

_BLOCK = 512  # the unit of st_blocks, whatever the file system's own


@dataclass(frozen=True)
class Usage:
    """In bytes. A venv is mostly hard links into uv's cache, so `frees` can be far below `size`."""

    size: int
    frees: int


@dataclass
class UsageCounter:
    """Measures group after group. A file's space goes to the group that has its last link."""

    _links_seen: Counter[tuple[int, int]] = field(default_factory=Counter)

    def measure(self, paths: Iterable[Path]) -> Usage:
        sizes, frees = {}, 0
        for status in (status for path in paths for status in _statuses(str(path))):
            inode = status.st_dev, status.st_ino
            sizes[inode] = status.st_size if sys.platform == "win32" else status.st_blocks * _BLOCK
            self._links_seen[inode] += 1
            if stat.S_ISDIR(status.st_mode) or self._links_seen[inode] == status.st_nlink:
                frees += sizes[inode]
        return Usage(sum(sizes.values()), frees)


def _statuses(path: str) -> Iterator[os.stat_result]:
    """Of a path and all below it, following no link."""
    with contextlib.suppress(FileNotFoundError, PermissionError):  # a build may be at work
        yield (status := os.lstat(path))
        if stat.S_ISDIR(status.st_mode):
            with os.scandir(path) as children:
                for child in children:
                    yield from _statuses(child.path)
