"""Run a compile as fast as the machine allows, and slower if that turns out to be too much."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from torchwheel.build.load.memory import MemoryUse
from torchwheel.build.load.usage import FileUsage, Usage
from torchwheel.build.load.watch import Compile, watching
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import OutOfMemoryError
from torchwheel.plan import Cell
from torchwheel.system import Log, storage
from torchwheel.system.resources import Resources

_T = TypeVar("_T")
_KEPT = 10  # of the slowest files, in a record


@dataclass(frozen=True)
class Pace:
    """Compiles at a time, and nvcc's threads in each."""

    jobs: int = 1
    threads: int = 1

    @property
    def slower(self) -> "Pace | None":
        if self.threads > 1:
            return Pace(self.jobs)
        return Pace(self.jobs // 2) if self.jobs > 1 else None

    def after(self, error: BuildError, log: Log) -> "Pace":
        """The pace at which to try again. It raises the error if none could do better."""
        if not (self.slower and _is_for_want_of_shared_memory(error)):
            raise error
        log.say(f"a compiler ran out of memory, so the build goes on with {self.slower}")
        return self.slower

    def __str__(self) -> str:
        each = f", each with {self.threads} nvcc threads" if self.threads > 1 else ""
        return f"{self.jobs} at a time{each}"


def _is_for_want_of_shared_memory(error: BuildError) -> bool:
    """`ulimit` holds for each process, so what it refuses is refused however few there are."""
    import resource

    if not isinstance(error, OutOfMemoryError):
        return False
    limits = (resource.getrlimit(it)[0] for it in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    is_refused = error.reading and error.reading.diagnosis.id == "memory-refused"
    return not (is_refused and any(it != resource.RLIM_INFINITY for it in limits))


@dataclass(frozen=True)
class Allowance:
    """A run's limit on compiles at a time, if it has one, and how many cells share the machine."""

    limit: int | None = None
    sharers: int = 1

    def slots(self, workspace: storage.Workspace, cell: Cell) -> int:
        """For the whole run. The project's own limit holds, whatever the command line allows."""
        if limits := [limit for limit in (self.limit, cell.target.jobs) if limit]:
            return min(limits)
        return MemoryUse.load(workspace, cell).jobs(cell, Resources.detect())

    def pace(self, workspace: storage.Workspace, cell: Cell, cluster: int | None = None) -> Pace:
        """`cluster` is how many compiles other machines can take, in place of this one."""
        if cluster and not (self.limit or cell.target.jobs):
            return Pace(max(1, cluster // self.sharers))
        slots = self.slots(workspace, cell)
        jobs = max(1, slots // self.sharers)
        if self.limit or cell.target.jobs:
            return Pace(jobs)
        return Pace(jobs, MemoryUse.load(workspace, cell).threads(cell, Resources.detect(), slots))


@dataclass
class Paced:
    """The compile of `cell` in its `work` folder, over all of its attempts."""

    workspace: storage.Workspace
    cell: Cell
    work: Path
    log: Log
    pace: Pace
    seconds: float = 0
    _seen: dict[Path, Compile] = field(default_factory=dict)

    def run(self, attempt: Callable[[Pace], _T]) -> _T:
        """What an attempt has compiled before a compiler was killed is not compiled again."""
        first, started = self.pace, time.monotonic()
        try:
            while True:
                self.log.write(f"compiling {self.pace}")
                try:
                    with watching(self.work, self._seen):
                        return attempt(self.pace)
                except OutOfMemoryError as error:
                    self.pace = self.pace.after(error, self.log)
        finally:
            self.seconds += time.monotonic() - started
            if self.pace != first:
                self.log.note(
                    f"with {first}, a compiler was killed, most likely for memory; the compile "
                    f"was retried with {self.pace}"
                )
            self.learn(is_whole=False)

    def learn(self, *, is_whole: bool) -> None:
        """Keep what the files needed, for the next build's pace."""
        known, seen = MemoryUse.load(self.workspace, self.cell), self._by_name()
        has_threads = any(it.has_threads for it in seen.values())
        needs = {name: it.memory if it.has_threads else it.largest for name, it in seen.items()}
        if seen:
            files = needs if is_whole else {**known.files, **needs}
            has_threads |= known.has_threads and not is_whole
            MemoryUse(files, is_whole or known.is_whole, has_threads).save(
                self.workspace, self.cell
            )

    def usage(self, hits: int, misses: Mapping[str, int]) -> Usage:
        every = [
            FileUsage(name, round(it.seconds, 1), it.memory) for name, it in self._by_name().items()
        ]
        every.sort(key=lambda it: -it.seconds)
        for each in every:
            self.log.write(f"{each.seconds:8.1f} s {each.memory >> 20:7} MiB  {each.file}")
        peak = max((it.memory for it in every), default=0)
        return Usage(self.pace.jobs, self.pace.threads, peak, every[:_KEPT], hits, misses)

    def _by_name(self) -> dict[str, Compile]:
        """Without CMake's trials, and with no path of this machine."""
        work, named = self.work.resolve(), {}
        for file, each in self._seen.items():
            place = next(
                (it for it in (work / "tree", work) if file.is_relative_to(it)), file.parent
            )
            if "CMakeFiles" not in file.parts and "CMake" not in file.name:
                named[os.path.relpath(file, place)] = each
        return named
