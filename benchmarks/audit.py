"""Time `torchwheel audit` against `auditwheel show`, on one large wheel and one small one.

    python benchmarks/audit.py [--runs N]

Exits 1 if a goal is missed. The wheels are downloaded once, into torchwheel's cache.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

LARGE = "sgl_kernel-0.3.21-cp310-abi3-manylinux2014_x86_64.whl"
SMALL = "torchfx-0.8.0-cp311-cp311-manylinux_2_24_x86_64.manylinux_2_28_x86_64.whl"
GOALS = {LARGE: 4.0, SMALL: 1.0}  # times as fast as auditwheel
MOST_MEGABYTES = 300


class Cost(NamedTuple):
    """Of one run, or the median of several."""

    wall: float
    cpu: float
    megabytes: float


def download(name: str) -> Path:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT, PyPISimple

    from torchwheel.indexes.settings import IndexSettings
    from torchwheel.system import storage

    def fill(folder: Path) -> None:
        with PyPISimple(IndexSettings.from_environment().mirror or PYPI_SIMPLE_ENDPOINT) as index:
            packages = index.get_project_page(name.partition("-")[0]).packages
            index.download_package(next(p for p in packages if p.filename == name), folder / name)

    return storage.fill_once(storage.cache_folder() / "test-wheels" / name, fill) / name


def measure(*arguments: str | Path) -> tuple[Cost, int, str]:
    """The cost, the exit status and the output of `python -m ...`."""
    # Installed packages have their bytecode, so neither tool is timed while it compiles that.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        command = [sys.executable, "-m", *arguments]
        child = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL, env=env)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        cost = Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
        return cost, child.returncode, output.read()


def compare(wheel: Path, runs: int) -> tuple[Cost, Cost]:
    """The two tools take turns, so that a busy spell costs both alike."""
    from torchwheel.audit.table import shipped

    every_torch = [f"--torch={build}" for build in shipped().torches]
    _, _, text = measure("torchwheel", "audit", "--json", wheel, *every_torch)
    verdicts = json.loads(text)["wheels"][0]["torch"]
    assert len(verdicts) == len(every_torch), "the audit did not get as far as linking"
    ours, theirs = [], []
    for _ in range(runs):
        ours.append(measure("torchwheel", "audit", wheel, *every_torch)[0])
        cost, status, _ = measure("auditwheel", "show", wheel)
        assert status == 0, "auditwheel did not get to the end"
        theirs.append(cost)
    return median(ours), median(theirs)


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    print("| wheel | tool | wall s | CPU s | peak MB | |\n|---|---|---|---|---|---|")
    all_met = True
    for name, goal in GOALS.items():
        ours, theirs = compare(download(name), runs)
        ratio = theirs.wall / ours.wall
        is_met = ratio >= goal and ours.megabytes < MOST_MEGABYTES
        all_met &= is_met
        verdict = f"{ratio:.1f} times as fast; goal of {goal:g} {'met' if is_met else 'MISSED'}"
        for tool, cost, note in (
            ("auditwheel show", theirs, ""),
            ("torchwheel audit", ours, verdict),
        ):
            figures = f"{cost.wall:.2f} | {cost.cpu:.2f} | {cost.megabytes:.0f}"
            print(f"| {' '.join(name.split('-')[:2])} | `{tool}` | {figures} | {note} |")
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
