"""Time a command, and print results as Markdown."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).parents[1]
TORCHWHEEL = (sys.executable, "-P", "-m", "torchwheel")
NOX = (sys.executable, "-m", "nox")


@dataclass(frozen=True)
class Run:
    """A command that succeeded. `megabytes` is the peak of its largest process."""

    seconds: float
    megabytes: float
    output: str
    cpu_seconds: float

    @property
    def build(self) -> dict[str, Any]:
        """The one entry of `build --json`, which comes after the progress."""
        (build,) = json.loads(self.output[self.output.index("{\n") :])["builds"]
        return build


def run(command: Sequence[str | Path], cwd: Path, env: Mapping[str, str | Path] = {}) -> Run:
    environ = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | dict(env)
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        child = subprocess.Popen(command, cwd=cwd, env=environ, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - started, status
        log.seek(0)
        output = log.read()
    if status:
        sys.exit(f"{output}\n{' '.join(map(str, command))} failed")
    return Run(seconds, usage.ru_maxrss / 1024, output, usage.ru_utime + usage.ru_stime)


def check_out(commit: str, folder: Path) -> None:
    """With `folder/python` as its PYTHONPATH, the command is that commit's."""
    run(["git", "clone", "--quiet", REPOSITORY, folder], REPOSITORY)
    run(["git", "checkout", "--quiet", commit], folder)


def spread(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
