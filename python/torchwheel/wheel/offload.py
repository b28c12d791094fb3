"""The code for AMD's GPUs in a library, from the headers of clang's offload bundles alone.

Clang writes one bundle for each source file, and in it one entry for each arch. A compressed one
is unpacked only as far as its list of entries, so a bomb never goes off.
"""

import re
import struct
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator

from torchwheel.variants.rocm import GfxArch
from torchwheel.wheel.image import DamagedError, Image

SECTION = b".hip_fatbin"
CODE_OBJECT_MACHINE = 224  # of an ELF file that is GPU code alone

_PLAIN, _COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_ZLIB, _ZSTD = 0, 1
# By version: the whole size, which the first lacks, the unpacked size, and a hash.
_SIZES = {1: "<8xI8x", 2: "<8xII8x", 3: "<8xQQ8x"}
_ALIGNMENT = 4096
_TARGET = re.compile(r"-amdhsa-(?:\w*-)??(gfx\S+|amdgcnspirv)$")
_MOST_ENTRIES, _LONGEST_ID = 256, 256  # LLVM knows about sixty processors
_MOST_STEPS = 1_000_000  # in entries and pages; a library has a few thousand bundles at most
_PIECE = 16 << 10
_MOST_PIECES = 64  # a block of zstd has 128 KiB, and the list lies in the first

Read = Callable[[int], bytes]  # the next bytes of a bundle: as many as asked for


def read_bundles(image: Image, offset: int, size: int) -> Counter[frozenset[GfxArch]]:
    """How many bundles have each set of archs."""
    image.require(offset, size, "the HIP fatbin")
    found: Counter[frozenset[GfxArch]] = Counter()
    end, steps = offset + size, 0
    is_measured = True  # whether the last bundle said where it ends
    while offset < end:
        if (steps := steps + 1) > _MOST_STEPS:
            raise DamagedError("the HIP fatbin has more parts than any real one")
        ahead = image.read(offset, min(_ALIGNMENT, end - offset), "the HIP fatbin")
        if not ahead.startswith((_PLAIN, _COMPRESSED)):
            padding = len(ahead) - len(ahead.lstrip(b"\0")) if is_measured else len(ahead)
            if not padding:
                raise DamagedError(f"the HIP fatbin has no bundle at byte {offset:,}")
            offset += padding
            continue
        try:
            read = _plain if ahead.startswith(_PLAIN) else _compressed
            entries, length = read(image, offset, end)
        except DamagedError as error:
            raise DamagedError(f"the HIP bundle at byte {offset:,} is not valid: {error}") from None
        steps += len(entries)
        offset, is_measured = offset + (length or _ALIGNMENT), bool(length)
        if archs := frozenset(filter(None, entries)):
            found[archs] += 1
    return found


def _plain(image: Image, offset: int, end: int) -> tuple[list[GfxArch | None], int]:
    position = offset

    def read(size: int) -> bytes:
        nonlocal position
        position += size
        return image.read(position - size, size, "its list of entries")

    return _entries(read, end - offset)


def _compressed(image: Image, offset: int, end: int) -> tuple[list[GfxArch | None], int]:
    version, method = image.one("<4xHH", offset, "its header")
    if version not in _SIZES or method not in {_ZLIB, _ZSTD}:
        raise DamagedError(f"version {version} with compression method {method} is not known")
    *whole, unpacked = image.one(_SIZES[version], offset, "its header")
    start, stop = offset + struct.calcsize(_SIZES[version]), offset + whole[0] if whole else end
    if not start < stop <= end:
        raise DamagedError("it does not fit in its section")
    places = range(start, stop, _PIECE)[:_MOST_PIECES]
    pieces = (image.read(at, min(_PIECE, stop - at), "its data") for at in places)
    entries, _ = _entries(_unpacking(pieces, method), unpacked)
    return entries, sum(whole)


def _unpacking(pieces: Iterator[bytes], method: int) -> Read:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    inflater, unzstd = zlib.decompressobj(), zstd.ZstdDecompressor()

    def some(size: int) -> bytes:
        if inflater.eof:
            raise EOFError  # as zstd does by itself
        if method == _ZLIB:
            return inflater.decompress(inflater.unconsumed_tail or next(pieces), size)
        return unzstd.decompress(next(pieces) if unzstd.needs_input else b"", size)

    def read(size: int) -> bytes:
        data = b""
        try:
            while len(data) < size:
                data += some(size - len(data))
        except (StopIteration, EOFError):
            raise DamagedError("its compressed data ends early") from None
        except (zlib.error, zstd.ZstdError) as error:
            raise DamagedError(f"it cannot be unpacked ({error})") from None
        return data

    return read


def _entries(read: Read, room: int) -> tuple[list[GfxArch | None], int]:
    """Each entry's arch, or None if it has no GPU code, and the length of the bundle."""
    magic, count = struct.unpack("<24sQ", read(length := 32))
    if magic != _PLAIN or count > _MOST_ENTRIES:
        raise DamagedError("it does not begin as one does")
    entries, ends = [], []
    for _ in range(count):
        start, size, id_size = struct.unpack("<QQQ", read(24))
        if id_size > _LONGEST_ID:
            raise DamagedError(f"an entry's name claims to be {id_size:,} bytes long")
        target = _TARGET.search(read(id_size).decode("latin-1"))
        entries.append(_arch(target[1]) if target and size else None)
        ends.append(start + size)
        length += 24 + id_size
    if (length := max([length, *ends])) > room:
        raise DamagedError("an entry lies past its end")
    return entries, length


def _arch(target: str) -> GfxArch:
    """Leniently, since a processor or a feature of the future is no damage."""
    processor, *features = target.split(":")
    if not re.fullmatch(r"(?a)[\w-]+(:\w+[+-])*", target):
        raise DamagedError(f"{target!r} is no target")
    return GfxArch(processor, tuple(sorted(features)))
