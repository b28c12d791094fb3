"""A libstdc++ to link against, with which a new gcc's output runs on an old system.

Like Red Hat's gcc-toolset, it takes what it can from an old shared library and the rest from an
archive. Two things make that sound with gcc's ordinary archive:

- The archive loses every definition that the old library has. Otherwise a member that is linked
  for one new function would bring its own `std::cout` or locale ids, beside those that torch uses.
- `private.o` declares every other symbol hidden. The linker then cannot bind one to the copy that
  libtorch happens to export, whatever the order of a project's link line.
"""

import io
import struct
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

Tool = Callable[..., str]

_SYMBOL = struct.Struct("<IBBHQQ")  # Elf64_Sym: name, binding and type, visibility, section, ...
_GLOBAL = 1 << 4
_TOO_NEW = "GLIBCXX_3.4.25"  # gcc 8 has it, and manylinux_2_28 does not allow it


def make_baseline(folder: Path, old: Path, archive: Path, tool: Tool) -> None:
    """Fill `folder` from the old shared library. `tool` runs one of the binutils."""
    folder.mkdir()
    (folder / "libstdc++.so.6").write_bytes(old.read_bytes())
    (folder / "libstdc++.so").write_text("GROUP(libstdc++.so.6 libstdc++.a)\n")
    # The archive comes first, so that only the unwinder is shared. Every old system has that.
    (folder / "libgcc_s.so").write_text("GROUP(-lgcc libgcc_s.so.1)\n")

    listing = tool("nm", "--dynamic", "--just-symbols", folder / "libstdc++.so.6").split()
    versions = (name.partition("@@") for name in listing)
    shared = {name for name, _, version in versions if version not in {"", _TOO_NEW}}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tool("ar", "x", "--output", scratch, archive)
        members = sorted(Path(scratch).iterdir())
        private = sorted({name for member in members for name in _undefine(member, shared)})
        tool("ar", "rcsD", folder / "libstdc++.a", *members)
        # Weak, so that naming a symbol does not link it. The assembler drops a weak symbol that
        # nothing uses, so each is used in a section that the linker excludes.
        source = Path(scratch, "private.s")
        lines = (f".weak {name}; .hidden {name}; .quad {name}\n" for name in private)
        source.write_text('.section .private, "e"\n' + "".join(lines))
        tool("gcc", "-c", "-Wa,--noexecstack", source, "-o", folder / "private.o")


def _undefine(member: Path, shared: Collection[str]) -> list[str]:
    """Turn an object's definitions of those symbols into references. Returns the ones it keeps."""
    data, kept = bytearray(member.read_bytes()), []
    table = ELFFile(io.BytesIO(data)).get_section_by_name(".symtab")
    if not isinstance(table, SymbolTableSection):
        return []
    for index in range(table["sh_info"], table.num_symbols()):  # the local ones come first
        offset = table["sh_offset"] + index * _SYMBOL.size
        name_at, info, visibility, section, _, _ = _SYMBOL.unpack_from(data, offset)
        if visibility or not section:
            continue
        if (name := table.stringtable.get_string(name_at)) in shared:
            _SYMBOL.pack_into(data, offset, name_at, _GLOBAL | info & 0xF, 0, 0, 0, 0)
        else:
            kept.append(name)
    member.write_bytes(data)
    return kept
