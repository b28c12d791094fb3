"""A cold build of many files, beside bare ninja with the same compiler, flags and cores."""

import argparse
import json
import shlex
import statistics
import tempfile
import uuid
from pathlib import Path

from measure import TORCHWHEEL, print_table, run

from torchwheel.system import storage

PROJECT = {
    "torchwheel.toml": 'torch = "2.13.0"\n[targets.cpu]\n',
    "pyproject.toml": """\
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "many"
version = "1"
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.26)
project(many CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Torch REQUIRED)
file(GLOB sources csrc/*.cpp)
add_library(many SHARED ${sources})
target_link_libraries(many PRIVATE ${TORCH_LIBRARIES})
install(TARGETS many DESTINATION many)
""",
    "many/__init__.py": "import torch\n",
}
SOURCE = """\
#include <{header}>
size_t f_{salt}() {{ return c10::getDtypeNames(c10::kFloat).first.size(); }}
"""


def bare_ninja(work: Path, jobs: int) -> float:
    """The build's own commands, with no wrapper and no cache before the compiler."""
    entries = json.loads((work / "build/compile_commands.json").read_text())
    compiler = next(work.glob("toolchain/gcc/bin/*-linux-gnu-g++"))
    lines = ["rule run\n  command = $line"]
    for entry in entries:
        words = shlex.split(entry["command"])
        command = shlex.join([str(compiler), *words[1:]])
        lines.append(f"build {words[words.index('-o') + 1]}: run\n  line = {command}")
    objects = " ".join(line.split()[1].rstrip(":") for line in lines[1:])
    lines.append(f"build all.so: run {objects}\n  line = {compiler} -shared {objects} -o all.so\n")
    storage.write_atomically(storage.emptied(work / "bare") / "build.ninja", "\n".join(lines))
    return run([work / "build-env/bin/ninja", f"-j{jobs}"], work / "bare").seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100)
    parser.add_argument("--header", default="c10/core/ScalarType.h", help="that each includes")
    parser.add_argument("--rounds", type=int, default=3)
    arguments, rounds = parser.parse_args(), []
    for _ in range(arguments.rounds):
        with tempfile.TemporaryDirectory(dir=storage.cache_folder().parent) as name:
            sources = {
                f"csrc/{number}.cpp": SOURCE.format(header=arguments.header, salt=uuid.uuid4().hex)
                for number in range(arguments.files)
            }
            for file, text in (PROJECT | sources).items():
                storage.write_atomically(Path(name, file), text)
            done = run([*TORCHWHEEL, "build", "--json"], Path(name))
            (build,) = json.loads(done.output[done.output.index("{\n") :])["builds"]
            (work,) = Path(name).glob(".torchwheel/work/*/")
            bare = bare_ninja(work, build["compile"]["jobs"])
            rounds.append((done.seconds, build["compile_seconds"], bare))
    whole, compiling, bare = map(statistics.median, zip(*rounds, strict=True))
    seconds = [f"{it:.1f} s" for it in (whole, compiling, bare)]
    print_table(
        ["files", "the whole build", "its backend", "bare ninja", "backend to ninja"],
        [[arguments.files, *seconds, f"{compiling / bare:.2f}"]],
    )


if __name__ == "__main__":
    main()
