"""Runs a managed compiler through ccache, so that its result does not depend on where it ran.

Usage: launch.py WORK COMPILER ARGUMENT...
It starts once for every file that is compiled, so it imports next to nothing.
"""

# pathlib takes longer to import than Python takes to start.
# ruff: noqa: PTH109, PTH113, PTH114, PTH115, PTH123

import os
import sys

SEED = "--frandom-seed"
PRIME = 2**32 - 5


def value_of(option: str, command: list[str]) -> str | None:
    return command[command.index(option) + 1] if option in command[:-1] else None


def moved(word: str, old: str, new: str) -> str:
    """Only where a path begins. An object's name can hold the whole path of its source."""
    option, found, rest = word.partition(old)
    return option + new + rest if found and "/" not in option else word


def through_links(command: list[str], work: str) -> list[str]:
    """Reach others' headers by paths that name no Python version and no cache folder."""
    for link in (f"{work}/toolchain/site-packages", f"{work}/toolchain/cuda", f"{work}/libraries"):
        if os.path.islink(link):
            command = [moved(word, f"{os.readlink(link)}/", f"{link}/") for word in command]
    # ccache takes this form of the option for plain text. The PATH leads to the same compiler.
    return [word.replace(f"-ccbin={work}/toolchain/bin/", "-ccbin=") for word in command]


def forget_the_folder(work: str) -> None:
    """Ccache takes these variables as they are. A compile needs no linker."""
    os.environ.pop("COMPILER_PATH", None)
    for name in {"C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"}.intersection(os.environ):
        os.environ[name] = os.environ[name].replace(work, os.path.relpath(work))


def seeded(command: list[str], work: str) -> list[str]:
    """Give nvcc a seed for the names that it makes up, which no two files may share."""
    output = os.fsencode(os.path.relpath(value_of("-o", command) or work, work))
    if b"/cmTC_" in output:  # CMake names its trials at random, so none would ever be a cache hit
        output = output.rpartition(b"/")[2]
    seed = f"{SEED}=0x{int.from_bytes(output) % PRIME:x}"
    return [seed if word == SEED else word for word in command]


def make_absolute(depfile: str) -> None:
    """Undo ccache's relative paths, in which Ninja would not recognise a generated header."""
    here = os.fsencode(os.getcwd()).replace(b"$", b"$$").replace(b"#", rb"\#").replace(b" ", rb"\ ")
    with open(depfile, "r+b") as file:
        target, colon, needs = file.read().partition(b":")
        file.seek(0)
        file.write(target + colon + needs.replace(b" ../", b" " + here + b"/../"))


def main(work: str, *given: str) -> int:
    ccache = f"{work}/toolchain/gcc/bin/ccache"
    command = seeded(list(given), work)
    if "-c" in command:  # a link is never cached, and CMake reads the paths in its trial links
        command = through_links(command, work)
        forget_the_folder(work)
    status = os.spawnv(os.P_WAIT, ccache, [ccache, *command])  # noqa: S606
    depfile = value_of("-MF", command) or value_of("--dependency-output", command)
    if status == 0 and depfile and os.path.isfile(depfile):
        make_absolute(depfile)
    return status if status >= 0 else 128 - status  # as a shell reports a signal


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
