"""Watch a build's compilers from outside, in /proc, so that any backend and toolchain is seen."""

import contextlib
import functools
import itertools
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|c\+\+|C|cu|hip|sycl)")
# These do the work. A cache that hits starts none of them, other than to preprocess.
_WORKER = re.compile(r"cc1|cc1plus|cicc|ptxas|clang[-+\d]*")
_THREADS = re.compile(r"(--threads|-t)(=?\d+)?")
_LEAST_PAUSE = 0.1
_PAUSE_FOR_EACH_SECOND_OF_LOOKING = 100


@dataclass(frozen=True)
class Compile:
    """`memory` is the most that its processes held together, and `largest` that of one."""

    seconds: float = 0
    memory: int = 0
    largest: int = 0
    has_threads: bool = False  # on its command line


@dataclass(frozen=True)
class _Process:
    parent: int
    words: Sequence[str]
    folder: Path
    memory: int  # its peak so far
    age: float

    @functools.cached_property
    def source(self) -> Path | None:
        """The file, if it is a compiler's driver or stands in front of one."""
        if {"-c", "-dc", "--compile"}.isdisjoint(self.words):
            return None
        named = (self.folder / word for word in self.words[1:] if _SOURCE.fullmatch(word))
        # The whole command that a shell is given can end in a file's name, too.
        return next((Path(os.path.normpath(it)) for it in named if os.path.isfile(it)), None)  # noqa: PTH113 - it may be too long

    @property
    def output(self) -> str | None:
        named = (word for before, word in itertools.pairwise(self.words) if before == "-o")
        return next((os.path.normpath(self.folder / word) for word in named), None)

    @property
    def is_worker(self) -> bool:
        return bool(_WORKER.fullmatch(Path(self.words[0]).name)) and "-E" not in self.words


@contextlib.contextmanager
def watching(work: Path, seen: dict[Path, Compile]) -> Iterator[None]:
    """Adds each file that is really compiled in that folder. One that is quick may be missed."""
    ended, work = threading.Event(), work.resolve()

    def watch() -> None:
        pause = _LEAST_PAUSE
        while not ended.wait(pause):
            started = time.thread_time()
            _add(_processes_in(work), seen)
            cost = time.thread_time() - started
            pause = max(_LEAST_PAUSE, cost * _PAUSE_FOR_EACH_SECOND_OF_LOOKING)

    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _add(processes: Mapping[int, _Process], seen: dict[Path, Compile]) -> None:
    workers = defaultdict(list)
    for pid in (pid for pid, process in processes.items() if process.is_worker):
        # The outermost names the project's file. Those below it name temporary ones.
        drivers = [it for it in _ancestry(pid, processes) if processes[it].source]
        if drivers:
            workers[drivers[-1]].append(processes[pid].memory)
    for pid, memories in workers.items():
        driver = processes[pid]
        assert driver.source
        before = seen.get(driver.source, Compile())
        seen[driver.source] = Compile(
            max(before.seconds, driver.age),
            max(before.memory, sum(memories)),
            max(before.largest, *memories),
            any(map(_THREADS.fullmatch, driver.words)),
        )


def _ancestry(pid: int, processes: Mapping[int, _Process]) -> Iterator[int]:
    """Sccache's server runs a compiler for a client, which then counts as its parent."""
    clients = {it.output: n for n, it in processes.items() if Path(it.words[0]).name == "sccache"}
    clients.pop(None, None)
    for _ in processes:  # a number that was reused meanwhile could make a cycle
        if pid not in processes:
            return
        yield pid
        pid = clients.pop(processes[pid].output, processes[pid].parent)


def _processes_in(work: Path) -> dict[int, _Process]:
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with contextlib.suppress(OSError, LookupError):  # it has ended, or is another user's
            if f"{(folder := os.readlink(f'/proc/{name}/cwd'))}/".startswith(f"{work}/"):  # noqa: PTH115
                found[int(name)] = _read(Path("/proc", name), Path(folder))
    return found


def _read(entry: Path, folder: Path) -> _Process:
    fields = (entry / "stat").read_bytes().rpartition(b")")[2].split()
    peak = re.findall(rb"VmHWM:\s*(\d+) kB", (entry / "status").read_bytes())[0]
    words = os.fsdecode((entry / "cmdline").read_bytes()).split("\0")
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return _Process(int(fields[1]), words, folder, int(peak) << 10, age)
