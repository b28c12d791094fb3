"""Runs one of nvcc's steps, so that neither its result nor its cache key holds the work folder.

Usage: step.py WORK PROGRAM ARGUMENT...
Sccache can take nvcc apart by itself, but then it renames the files between the steps and makes
the source's path absolute, and both show in the object.
"""

import os
import re
import sys
from pathlib import Path

SCCACHE = "TORCHWHEEL_SCCACHE"
MARKER = rb'(\n# \d+ ")'  # with which the preprocessor names a file
LINE_TABLES = {"-generate-line-info", "-g"}


def without_folder(source: str, work: str) -> bytes:
    """As -ffile-prefix-map would, if it applied to the preprocessor's markers."""
    tops = b"|".join(re.escape(os.fsencode(top)) for top in (work, os.path.realpath(work)))
    text = re.sub(MARKER + b"(?:%b)/" % tops, rb"\1./", Path(source).read_bytes())
    Path(source).write_bytes(text)
    return text


def name_files_as_given(ptx: str, source: bytes) -> None:
    """Cicc puts its folder before each, and on a cache hit that was another build's."""
    names = sorted({name for _, name in re.findall(MARKER + rb'([^"/][^"]*)"', source)}, key=len)

    def shortened(found: re.Match[bytes]) -> bytes:
        endings = (name for name in reversed(names) if found[2].endswith(b"/" + name))
        # With no time and size given, ptxas would take those of the file.
        return found[1] + next(endings, found[2]) + b'", 1, 1'

    Path(ptx).write_bytes(re.sub(rb'(\.file\s+\d+ ")([^"]*)".*', shortened, Path(ptx).read_bytes()))


def main(work: str, *given: str) -> int:
    command = list(given)
    if "--orig_src_path_name" in command:  # a hash of it goes into the names of private kernels
        name = command[command.index("--orig_src_file_name") + 1]
        command[command.index("--orig_src_path_name") + 1] = name
    inputs = [word for word in command if is_preprocessed(word)]
    source = b"".join(without_folder(name, work) for name in inputs)
    # Sccache takes the word before -o for cicc's input. From CUDA 13.3 on, nvcc puts a flag there.
    if inputs and command[-2] == "-o":
        command = [*(word for word in command[:-2] if word not in inputs), *inputs, *command[-2:]]
    cache = [f"{work}/toolchain/bin/through-sccache"] if SCCACHE in os.environ else []
    status = os.spawnvp(os.P_WAIT, [*cache, *command][0], [*cache, *command])  # noqa: S606
    if status == 0 and source and LINE_TABLES.intersection(command):
        for ptx in (word for word in command if word.endswith(".ptx")):
            name_files_as_given(ptx, source)
    if status < 0:  # nvcc has to see the signal, and say that the step was killed
        os.kill(os.getpid(), -status)
    return abs(status)


def is_preprocessed(word: str) -> bool:
    return word.endswith((".cpp1.ii", ".cpp4.ii")) and Path(word).is_file()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
