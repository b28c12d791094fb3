"""What the same files cost to compile for x86_64 and for aarch64, in CPU seconds."""

import json
import shlex
import statistics
import tempfile
from pathlib import Path

from measure import REPOSITORY, TORCHWHEEL, print_table, run

from torchwheel.system import storage

ROUNDS = 3
MACHINES = ("x86_64", "aarch64")
CONFIGURATION = f"""\
torch = "2.13.0"
platforms = {json.dumps(MACHINES)}
[targets.cu130]
archs = ["9.0"]
"""
OWN_FILES = ("csrc/ops.cpp", "csrc/cpu/backend.cpp", "csrc/cuda/kernels.cu")
TYPICAL = """\
#include <torch/extension.h>
torch::Tensor twice(torch::Tensor x) { return x + x; }
PYBIND11_MODULE(typical, m) { m.def("twice", &twice); }
"""


def commands(work: Path) -> dict[str, list[str]]:
    """As the build ran them, and one for a file of the kind that most projects have."""
    entries = json.loads((work / "build/compile_commands.json").read_text())
    found = {
        name: shlex.split(next(it["command"] for it in entries if it["file"].endswith(name)))
        for name in OWN_FILES
    }
    (work / "build/typical.cpp").write_text(TYPICAL)
    torch = next(work.glob("build-env/lib/*/site-packages/torch/include"))
    python = next((work / "build-env/bin/python").resolve().parents[1].glob("include/python3*"))
    folders = [f"-I{it}" for it in (torch, torch / "torch/csrc/api/include", python)]
    compiler = [str(work / "toolchain/bin/g++"), "-std=c++20", "-O2", "-fPIC"]
    return found | {"with torch/extension.h": [*compiler, *folders, "-c", "typical.cpp"]}


def main() -> None:
    storage.cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=storage.cache_folder().parent) as name:
        clone = Path(name, "clone")
        run(["git", "clone", "--quiet", REPOSITORY, clone], Path(name))
        (clone / "torchwheel.toml").write_text(CONFIGURATION)
        run([*TORCHWHEEL, "build"], clone)
        works = [next(clone.glob(f".torchwheel/work/*-{machine}")) for machine in MACHINES]
        calls = [commands(work) for work in works]
        rows = []
        for file in calls[0]:
            rounds = [
                [
                    run(own[file], work / "build", {"CCACHE_DISABLE": "1"}).cpu_seconds
                    for work, own in zip(works, calls, strict=True)
                ]
                for _ in range(ROUNDS)
            ]
            native, crossed = map(statistics.median, zip(*rounds, strict=True))
            rows.append([file, f"{native:.1f} s", f"{crossed:.1f} s", f"{crossed / native:.2f}"])
        print_table(["file", *MACHINES, "ratio"], rows)


if __name__ == "__main__":
    main()
