"""The code for NVIDIA's GPUs in a library, from the headers of its fatbins alone.

NVIDIA does not document the format. nvcc writes one container for each source file, and in
it one entry for each arch, so the kernels of a container all have the same archs.
"""

import contextlib
import itertools
import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator

from torchwheel.variants import Arch
from torchwheel.wheel.image import DamagedError, Image

# The archs of a container. Here `ptx` says that the entry is PTX, rather than a cubin.
Container = frozenset[Arch]

SECTION = b".nv_fatbin"
CUBIN_MACHINE = 190  # of an ELF file that is GPU code alone
MAGIC = struct.pack("<I", 0xBA55ED50)
CONTAINER = struct.Struct("<4s2xHQ")  # magic, header size, payload size
ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # kind, header size, payload size, arch, flags
LOOK_AHEAD = 256  # for the end of the padding between containers

_PTX, _CUBIN = 1, 2
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_MOST_STEPS = 1_000_000  # sgl-kernel, with 1.5 GB of GPU code, takes a few thousand
_PIECE = 1 << 20
_MOST_EMBEDDED = 10_000
_START = re.compile(re.escape(MAGIC + struct.pack("<HH", 1, CONTAINER.size)))  # of version 1


def read_fatbin(image: Image, offset: int, size: int) -> Counter[Container]:
    """How many containers have each set of archs."""
    image.require(offset, size, "the fatbin")
    found: Counter[Container] = Counter()
    end, steps = offset + size, 0
    while offset < end:
        if (steps := steps + 1) > _MOST_STEPS:
            raise DamagedError("the fatbin has more parts than any real one")
        ahead = image.read(offset, min(LOOK_AHEAD, end - offset), "the fatbin")
        if padding := len(ahead) - len(ahead.lstrip(b"\0")):
            offset += padding
            continue
        magic, header, payload = image.one(CONTAINER.format, offset, "a fatbin container")
        if magic != MAGIC or header < CONTAINER.size or offset + header + payload > end:
            raise DamagedError(f"the fatbin has no valid container at byte {offset:,}")
        offset += header + payload
        entries = _entries(image, offset - payload, offset)
        steps += len(entries)
        if archs := frozenset(filter(None, entries)):
            found[archs] += 1
    return found


def read_embedded(image: Image, sections: Iterable[tuple[int, int]]) -> Counter[Container]:
    """Fatbins among a library's data, as bin2c makes them, which it hands to the driver itself.

    It may choose one by the GPU, so they count as one container with the archs of all.
    """
    archs: set[Arch] = set()
    for start, size in sections:
        end = start  # of the last fatbin
        for offset in itertools.islice(_starts(image, start, size), _MOST_EMBEDDED):
            with contextlib.suppress(DamagedError):  # other data can begin with those bytes
                _, header, payload = image.one(CONTAINER.format, offset, "a fatbin container")
                if end <= offset and offset + header + payload <= start + size:
                    end = offset + header + payload
                    archs.update(*read_fatbin(image, offset, header + payload))
    return Counter([frozenset(archs)] if archs else [])


def _starts(image: Image, offset: int, size: int) -> Iterator[int]:
    for start in range(0, size, _PIECE):
        piece = image.read(offset + start, min(_PIECE + CONTAINER.size, size - start), "a section")
        yield from (offset + start + found.start() for found in _START.finditer(piece))


def _entries(image: Image, offset: int, end: int) -> list[Arch | None]:
    """None stands for what no GPU runs, such as the IR for link-time optimisation."""
    entries: list[Arch | None] = []
    while offset < end:
        kind, header, payload, sm, flags = image.one(ENTRY.format, offset, "a fatbin entry")
        fits = header >= ENTRY.size and offset + header + payload <= end
        if not fits or len(entries) > _MOST_STEPS:
            raise DamagedError(f"the fatbin has no valid entry at byte {offset:,}")
        suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
        is_code = kind in {_PTX, _CUBIN}
        entries.append(Arch(sm // 10, sm % 10, suffix, kind == _PTX) if is_code else None)
        offset += header + payload
    return entries
