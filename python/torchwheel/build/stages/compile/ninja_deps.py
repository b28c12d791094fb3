"""Read `.ninja_deps`, where ninja notes the files that a compiler read for each object.

`ninja -t deps` lists only the targets of the present `build.ninja`, which torch writes anew for
each extension. The format is described in ninja's `deps_log.h`.
"""

import os
import struct
from pathlib import Path

_HEADER = b"# ninjadeps\n" + struct.pack("=i", 4)
_IS_DEPENDENCIES = 1 << 31


def read(log: Path) -> dict[Path, list[Path]]:
    """Nothing for another version of the format, and only the whole records of a cut one."""
    data = log.read_bytes()
    paths: list[Path] = []
    needs = {}
    position = len(_HEADER) if data.startswith(_HEADER) else len(data)
    while position + 4 <= len(data):
        (word,) = struct.unpack_from("=I", data, position)
        start, position = position + 4, position + 4 + (word & ~_IS_DEPENDENCIES)
        if position > len(data):
            break
        if word & _IS_DEPENDENCIES:
            output, _, _, *inputs = memoryview(data[start:position]).cast("i")  # two hold an mtime
            needs[paths[output]] = [paths[number] for number in inputs]
        else:
            name = data[start : position - 4].rstrip(b"\0")  # padding, then a checksum
            paths.append(log.parent / os.fsdecode(name))
    return needs
