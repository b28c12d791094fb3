"""Which system and processor a PE or Mach-O file is for, from its first bytes and without lief."""

import contextlib
import re
import struct

from torchwheel.variants.platforms import System
from torchwheel.wheel.native import Native

FORMATS = {System.LINUX: "an ELF", System.WINDOWS: "a PE", System.MACOS: "a Mach-O"}
HEAD = 4096  # enough for any of the headers

_NAMES = {
    System.LINUX: r"\.so(\.\d+)*$",
    System.WINDOWS: r"(?i)\.(dll|pyd)$",
    System.MACOS: r"\.(so|dylib)$",
}
_PE_PROCESSORS = {0x8664: "AMD64", 0xAA64: "ARM64", 0x14C: "x86"}
_MACHO_PROCESSORS = {0x100000C: "arm64", 0x1000007: "x86_64", 7: "i386"}
_DLL, _DYLIB, _BUNDLE = 0x2000, 6, 8
_THIN = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")
# For each part: its processor, its offset and its size.
_FAT = {b"\xca\xfe\xba\xbe": ">I4xII4x", b"\xca\xfe\xba\xbf": ">I4xQQ8x"}
_MOST_PARTS = 20  # a Java class has the same magic number, and then its version, from 45 on
MAGICS = (b"MZ", *_THIN, *_FAT)


def is_named_for(system: System, name: str) -> bool:
    """Whether it has the name of a library of that system."""
    return re.search(_NAMES[system], name) is not None


def read_header(head: bytes) -> Native | None:
    """None if it is neither. A fat file counts as a library until its parts are read."""
    with contextlib.suppress(struct.error):
        if head.startswith(b"MZ"):
            (start,) = struct.unpack_from("<I", head, 0x3C)
            magic, machine, flags = struct.unpack_from("<4sH16xH", head, start)
            processors = (_PE_PROCESSORS.get(machine, f"{machine:#x}"),)
            if magic == b"PE\0\0":
                is_dll = bool(flags & _DLL)
                return Native(system=System.WINDOWS, processors=processors, is_library=is_dll)
        elif head.startswith(_THIN):
            cpu, kind = struct.unpack_from("<4xI4xI", head)
            is_library = kind in {_DYLIB, _BUNDLE}
            return Native(system=System.MACOS, processors=(_macho(cpu),), is_library=is_library)
        elif parts := fat_parts(head):
            return Native(system=System.MACOS, processors=tuple(parts), is_library=True)
    return None


def fat_parts(head: bytes) -> dict[str, tuple[int, int]]:
    """The offset and size of the part for each processor. Empty for any other file."""
    count = int.from_bytes(head[4:8])
    if not (layout := _FAT.get(head[:4])) or count > _MOST_PARTS:
        return {}
    rows = (struct.unpack_from(layout, head, 8 + n * struct.calcsize(layout)) for n in range(count))
    # Of arm64 and arm64e, which have one number, the plain one comes first.
    return {_macho(cpu): (offset, size) for cpu, offset, size in reversed([*rows])}


def _macho(cpu: int) -> str:
    return _MACHO_PROCESSORS.get(cpu, f"{cpu:#x}")
