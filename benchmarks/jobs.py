"""A CI matrix: its compilations, how even its merged jobs are, and what listing it takes.

The times are made up. The baseline is a job for each cell, dealt out in turn.
"""

import json
import random
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from measure import TORCHWHEEL, print_table, run

CONFIG = """\
torch = ["2.13.0", "2.14.0", "2.14.1"]
python = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]
destination = "index"
[targets.cpu]
[targets.cu126]
[targets.cu130]
"""
PYPROJECT = """\
[build-system]
build-backend = "scikit_build_core.build"
[project]
name = "demo"
version = "1"
[tool.scikit-build]
wheel.py-api = "cp310"
"""
MINUTES = {"cpu": 5, "cu126": 40, "cu130": 70}


def wheel_of(cell: str) -> tuple[str, str]:
    """Its torch build and its wheel's tag."""
    build, _, python = cell.rpartition("-")
    return build, "cp314-cp314t" if python.endswith("t") else "cp310-abi3"


def main(folder: Path) -> None:
    def listed(*options: str) -> list[list[str]]:
        output = run([*TORCHWHEEL, "list", "--github", *options], folder).output
        return [job["cells"] for job in json.loads(output)["include"]]

    def row(name: str, jobs: Sequence[Sequence[str]]) -> list[object]:
        wheels = [{*map(wheel_of, job)} for job in jobs]
        lengths = [sum(map(minutes.__getitem__, own)) for own in wheels]
        builds = max(len({build for build, _ in own if "cu" in build}) for own in wheels)
        return [name, len(jobs), sum(map(len, wheels)), round(max(lengths)), builds]

    (folder / "torchwheel.toml").write_text(CONFIG)
    (folder / "pyproject.toml").write_text(PYPROJECT)
    cells, chance = [cell for job in listed() for cell in job], random.Random(0)
    minutes = {
        wheel_of(it): MINUTES[it.partition("-")[0]] * chance.uniform(0.8, 1.2) for it in cells
    }
    rows = [row("a job a cell", [[it] for it in cells]), row("`--github`", listed())]
    by_count = {most: listed("--max-jobs", str(most)) for most in (4, 8)}
    (records := folder / ".torchwheel/records").mkdir(parents=True)
    for (build, tag), length in minutes.items():
        name, target = f"demo-1+{build.replace('-', '.')}-{tag}-any.whl", build.partition("-")[0]
        own = [cell for cell in cells if wheel_of(cell) == (build, tag)]
        record = {"file": name, "role": "extension", "target": target, "cells": own}
        (records / f"{name}.json").write_text(json.dumps(record | {"compile_seconds": 60 * length}))
    for most, jobs in by_count.items():
        rows.append(row("cells dealt out in turn", [cells[n::most] for n in range(most)]))
        rows.append(row(f"`--max-jobs {most}`, no times", jobs))
        rows.append(row(f"`--max-jobs {most}`, times", listed("--max-jobs", str(most))))
    header = ["matrix", "jobs", "compilations", "longest job, min", "most CUDA torches in a job"]
    print_table(header, rows)

    rows = []
    for options in (["--json"], ["--github", "--max-jobs", "8"]):
        runs = [run([*TORCHWHEEL, "list", *options], folder) for _ in range(5)]
        seconds = statistics.median(it.cpu_seconds for it in runs)
        rows.append([f"`list {' '.join(options)}`", f"{seconds:.2f}"])
    print_table([f"{len(cells)} cells", "CPU seconds"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
