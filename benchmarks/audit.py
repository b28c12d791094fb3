"""Time `torchwheel audit` against `auditwheel show`, on one large wheel and one small one.

    python benchmarks/audit.py [--runs N] [--beside COMMIT]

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
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from measure import check_out

LARGE = "sgl_kernel-0.3.21-cp310-abi3-manylinux2014_x86_64.whl"
SMALL = "torchfx-0.8.0-cp311-cp311-manylinux_2_24_x86_64.manylinux_2_28_x86_64.whl"
GOALS = {LARGE: 4.0, SMALL: 1.0}  # times as fast as auditwheel
MOST_MEGABYTES = 300
OURS, THEIRS = "torchwheel audit", "auditwheel show"


class Cost(NamedTuple):
    """Of one run, or the median of several."""

    wall: float
    cpu: float
    megabytes: float


def download(name: str) -> Path:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT, PyPISimple

    from torchwheel.indexes.settings import IndexSettings
    from torchwheel.system import locks, storage

    def fill(folder: Path) -> None:
        with PyPISimple(IndexSettings.from_environment().mirror or PYPI_SIMPLE_ENDPOINT) as index:
            packages = index.get_project_page(name.partition("-")[0]).packages
            index.download_package(next(p for p in packages if p.filename == name), folder / name)

    return locks.fill_once(storage.cache_folder() / "test-wheels" / name, fill) / name


def measure(*arguments: str | Path, **more: str) -> tuple[Cost, int, str]:
    """The cost, the exit status and the output of `python -m ...`."""
    # Installed packages have their bytecode, so neither tool is timed while it compiles that.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    env |= more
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


def compare(wheel: Path, runs: int, earlier: Path | None) -> dict[str, Cost]:
    """The tools take turns, so that a busy spell costs both alike."""
    from torchwheel.audit.torches.table import shipped

    every_torch = [f"--torch={build}" for build in shipped().torches]
    _, _, text = measure("torchwheel", "audit", "--json", wheel, *every_torch)
    verdicts = json.loads(text)["wheels"][0]["torch"]
    assert len(verdicts) == len(every_torch), "the audit did not get as far as linking"
    costs = defaultdict(list)
    for _ in range(runs):
        cost, status, _ = measure("auditwheel", "show", wheel)
        assert status == 0, "auditwheel did not get to the end"
        costs[THEIRS].append(cost)
        ours = ("torchwheel", "audit", wheel, *every_torch)
        costs[OURS].append(measure(*ours)[0])
        if earlier:
            costs[f"{OURS}, earlier"].append(measure(*ours, PYTHONPATH=str(earlier / "python"))[0])
    return {tool: median(each) for tool, each in costs.items()}


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--beside", metavar="COMMIT", help="also time the tool as it was then")
    arguments = parser.parse_args()
    print("| wheel | tool | wall s | CPU s | peak MB | times as fast |\n|---|---|---|---|---|---|")
    all_met = True
    with tempfile.TemporaryDirectory() as folder:
        earlier = Path(folder) if arguments.beside else None
        if earlier:
            check_out(arguments.beside, earlier)
        for name, goal in GOALS.items():
            costs = compare(download(name), arguments.runs, earlier)
            ratios = {tool: costs[THEIRS].wall / cost.wall for tool, cost in costs.items()}
            all_met &= ratios[OURS] >= goal and costs[OURS].megabytes < MOST_MEGABYTES
            for tool, cost in costs.items():
                figures = f"{cost.wall:.3f} | {cost.cpu:.2f} | {cost.megabytes:.0f}"
                wheel = " ".join(name.split("-")[:2])
                print(f"| {wheel} | {tool} | {figures} | {ratios[tool]:.2f} |")
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
