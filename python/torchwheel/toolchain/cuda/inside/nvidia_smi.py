"""Answers a build script's questions to `nvidia-smi` as a machine with the target's GPUs would.

Usage: nvidia_smi.py CUDA_VERSION ARGUMENT...
It runs in the build venv, so it uses only the standard library, from Python 3.9 on.
"""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchwheel.toolchain.cuda.inside import torchwheel_gpus as machine
else:
    import torchwheel_gpus as machine

NOT_FOUND = 6  # the exit status of the real one


def fields_of(index: int, *, with_units: bool) -> dict[str, str]:
    gpus = machine.capabilities()
    memory = f"{machine.NOMINAL['total_memory'] >> 20}{' MiB' if with_units else ''}"
    return {
        "index": str(index),
        "count": str(len(gpus)),
        "compute_cap": "{}.{}".format(*gpus[index]),
        **dict.fromkeys(("name", "gpu_name"), machine.name_of(gpus[index])),
        **dict.fromkeys(("memory.total", "memory.free"), memory),
    }


def table(asked: list[str], form: str, indexes: list[int]) -> list[str]:
    """The real one says [N/A] of what it cannot know, too."""
    rows = [fields_of(index, with_units="nounits" not in form) for index in indexes]
    lines = [", ".join(row.get(name, "[N/A]") for name in asked) for row in rows]
    return lines if "noheader" in form else [", ".join(asked), *lines]


def main(cuda: str, *arguments: str) -> int:
    parser = argparse.ArgumentParser("nvidia-smi", allow_abbrev=False)
    parser.add_argument("--query-gpu")
    parser.add_argument("--format", default="csv")
    parser.add_argument("-i", "--id")
    parser.add_argument("-L", "--list-gpus", action="store_true")
    # Any other question, such as -q or --version, gets the overview.
    given, gpus = parser.parse_known_args(arguments)[0], machine.capabilities()
    indexes = [it for it in range(len(gpus)) if not given.id or str(it) in given.id.split(",")]
    if not indexes:
        sys.stdout.write("No devices were found\n")
        return NOT_FOUND
    if given.query_gpu:
        lines = table(given.query_gpu.replace(" ", "").split(","), given.format, indexes)
    else:
        lines = [] if given.list_gpus else [f"NVIDIA-SMI (torchwheel)  CUDA Version: {cuda}"]
        lines += [f"GPU {index}: {machine.name_of(gpus[index])}" for index in indexes]
    machine.note(f"nvidia-smi --query-gpu={given.query_gpu}" if given.query_gpu else "nvidia-smi")
    sys.stdout.write("\n".join([*lines, ""]))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
