"""Preprocesses a file for ccache as nvcc does for a compile: for the host, and for each arch.

Usage: passes.py NVCC ARGUMENT... -E [-o OUTPUT] SOURCE
`nvcc -E` does one arch alone. From that, ccache would miss any edit to code that `__CUDA_ARCH__`
keeps for the host or another arch, and give the old object.
"""

import os
import re
import subprocess  # noqa: TID251
import sys
from pathlib import Path

PASS = re.compile(rb'(?m)^#\$ (.* -E .*) -o "[^"]*" *(?:> .*)?$')  # with threads, it redirects


def main(*command: str) -> int:
    """After a failure ccache compiles the file itself, and stores nothing."""
    if Path(command[0]).name != "nvcc":  # the host compiler, which nvcc has started
        os.execvp(command[0], command)  # noqa: S606
    words = ["-c" if word == "-E" else word for word in command]
    if words[-3] == "-o":  # as some releases of ccache ask
        os.dup2(os.open(words[-2], os.O_WRONLY | os.O_CREAT | os.O_TRUNC), sys.stdout.fileno())
        del words[-3:-1]
    plan = subprocess.run([*words, "--dryrun"], capture_output=True, check=False)  # noqa: S603
    if plan.returncode or not (passes := sorted(PASS.findall(plan.stderr))):
        return 1
    return int(any(subprocess.call(["/bin/sh", "-c", it]) for it in passes))  # noqa: S603


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
