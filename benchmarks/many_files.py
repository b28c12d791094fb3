"""A cold build of many files, beside bare ninja with the same compiler, flags and cores."""

import argparse
import json
import shlex
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from generated import SMALL_HEADER, write_project
from measure import TORCHWHEEL, print_table, run, spread

from torchwheel.system import storage

BARE, PREPROCESSING = "bare ninja", "bare ninja, preprocessing only"


def bare_ninja(work: Path, jobs: int, *, only_preprocesses: bool = False) -> float:
    """The build's own commands, with no wrapper and no cache before the compiler."""
    entries = json.loads((work / "build/compile_commands.json").read_text())
    compiler = next(work.glob("toolchain/gcc/bin/*-linux-gnu-g++"))
    more, objects = ["-E"] if only_preprocesses else [], []
    lines = ["rule run\n  command = $line"]
    for entry in entries:
        words = shlex.split(entry["command"])
        objects.append(words[words.index("-o") + 1])
        command = shlex.join([str(compiler), *words[1:], *more])
        lines.append(f"build {objects[-1]}: run\n  line = {command}")
    if not only_preprocesses:
        listed = " ".join(objects)
        lines.append(f"build all.so: run {listed}\n  line = {compiler} -shared {listed} -o all.so")
    folder = storage.emptied(work / "bare")
    storage.write_atomically(folder / "build.ninja", "\n".join([*lines, ""]))
    return run([work / "build-env/bin/ninja", f"-j{jobs}"], folder).seconds


def one_round(files: int, header: str, caches: list[str]) -> dict[str, float]:
    """The backend's seconds include CMake's configuring, the link and the packing."""
    seconds = {}
    for cache in caches:
        with tempfile.TemporaryDirectory(dir=storage.cache_folder().parent) as name:
            write_project(folder := Path(name), files, header)
            chosen = {"TORCHWHEEL_COMPILER_CACHE": cache}
            build = run([*TORCHWHEEL, "build", "--json"], folder, chosen).build
            seconds[f'the backend, with compiler-cache = "{cache}"'] = build["compile_seconds"]
            if BARE not in seconds:
                (work,), jobs = folder.glob(".torchwheel/work/*/"), build["compile"]["jobs"]
                seconds[BARE] = bare_ninja(work, jobs)
                seconds[PREPROCESSING] = bare_ninja(work, jobs, only_preprocesses=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100)
    parser.add_argument("--header", default=SMALL_HEADER, help="that each includes")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--caches", nargs="+", default=["ccache", "none"])
    arguments, times = parser.parse_args(), defaultdict(list)
    for number in range(arguments.rounds):
        caches = arguments.caches[:: -1 if number % 2 else 1]  # a machine's speed drifts
        for case, seconds in one_round(arguments.files, arguments.header, caches).items():
            times[case].append(seconds)
    bare = statistics.median(times[BARE])
    rows = [
        [case, spread(seconds), f"{statistics.median(seconds) / bare:.2f}"]
        for case, seconds in sorted(times.items())
    ]
    print_table([f"{arguments.files} files with `{arguments.header}`", "time", "ratio"], rows)


if __name__ == "__main__":
    main()
