"""How much compiling this machine can do at once."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Resources:
    """The cores and the bytes of memory that a build may use."""

    cores: int
    memory: int

    @classmethod
    def detect(cls, system: Path = Path("/")) -> Self:
        """Ask the kernel, and every control group that this process is in."""
        cores = [len(os.sched_getaffinity(0))]
        memory = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        for group in _control_groups(system):
            memory += _numbers(group, "memory.max", "memory.limit_in_bytes")
            match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
                case [quota, period]:
                    cores.append(math.ceil(quota / period))
        return cls(min(cores), min(memory))


def _control_groups(system: Path) -> Iterator[Path]:
    """A limit can be set on any ancestor, in the unified hierarchy or a version 1 one."""
    listing = system / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for ancestor in (group, *group.parents):
            yield system / "sys/fs/cgroup" / controllers / ancestor


def _numbers(group: Path, *names: str) -> list[int]:
    """The positive numbers in those files; "max" and -1 mean that there is no limit."""
    files = [group / name for name in names if (group / name).exists()]
    return [int(word) for file in files for word in file.read_text().split() if word.isdigit()]
