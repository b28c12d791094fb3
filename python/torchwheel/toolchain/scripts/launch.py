"""Runs a managed compiler through ccache, so that its result does not depend on where it ran.

Usage: launch.py WORK SITE_PACKAGES COMPILER ARGUMENT...
It starts once for every file that is compiled, so it imports next to nothing.
"""

# pathlib takes longer to import than Python takes to start.
# ruff: noqa: PTH109, PTH113, PTH123

import os
import sys

SEED = "--frandom-seed"


def value_of(option: str, arguments: list[str]) -> str | None:
    return arguments[arguments.index(option) + 1] if option in arguments[:-1] else None


def portable(arguments: list[str], work: str, site_packages: str) -> list[str]:
    """Reach torch by a path with no Python version in it, and give nvcc a seed for each file."""
    output = os.path.relpath(value_of("-o", arguments) or work, work)
    return [
        f"{SEED}=0x{int.from_bytes(os.fsencode(output)) % 0xFFFFFFFB:x}"
        if argument == SEED
        else argument.replace(f"{site_packages}/", f"{work}/toolchain/site-packages/")
        for argument in arguments
    ]


def make_absolute(depfile: str) -> None:
    """Undo ccache's relative paths, in which Ninja would not recognise a generated header."""
    here = os.fsencode(os.getcwd()).replace(b"$", b"$$").replace(b"#", rb"\#").replace(b" ", rb"\ ")
    with open(depfile, "r+b") as file:
        target, colon, needs = file.read().partition(b":")
        file.seek(0)
        file.write(target + colon + needs.replace(b" ../", b" " + here + b"/../"))


def main(work: str, site_packages: str, compiler: str, *given: str) -> int:
    ccache = f"{work}/toolchain/gcc/bin/ccache"
    arguments = portable(list(given), work, site_packages)
    status = os.spawnv(os.P_WAIT, ccache, [ccache, compiler, *arguments])  # noqa: S606
    depfile = value_of("-MF", arguments) or value_of("--dependency-output", arguments)
    if status == 0 and depfile and os.path.isfile(depfile):
        make_absolute(depfile)
    return status if status >= 0 else 128 - status  # as a shell reports a signal


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
