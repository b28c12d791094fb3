"""What macOS's loader reads in a Mach-O library, or in one part of a fat one."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lief import MachO

from torchwheel.variants.platforms import Platform, System
from torchwheel.wheel.headers import HEAD, fat_parts, read_header
from torchwheel.wheel.image import DamagedError, Image
from torchwheel.wheel.native import Native, Needed
from torchwheel.wheel.signature import signature_fault
from torchwheel.wheel.traits import read_pybind11
from torchwheel.wheel.with_lief.names import checked_name

_COMMAND = MachO.LoadCommand.TYPE
_SELF, _LOWEST_ORDINAL = 0, -3  # those between are the program, all libraries, and all weak ones
_WEAK_REFERENCE = 0x40
_NAMES_A_SYMBOL = b"\x40"  # the opcode
_REQUIRED, _HIGHEST_COMMAND = 0x80000000, 0xFF  # dyld refuses an unknown command with that bit


def read_macho(file: Path, platform: Platform) -> Native:
    """Raises DamagedError."""
    with file.open("rb") as opened:
        whole = Image(opened)
        parts = _parts(whole) or {platform.machine: (0, whole.size)}
        image = whole.part(*parts[platform.machine])
        header = read_header(image.read(0, min(HEAD, image.size), "the header"))
        if not header or not header.is_library:  # such as a fat program, or a fat archive
            return Native(system=System.MACOS, processors=tuple(parts))
        if header.processors != (platform.machine,):
            raise DamagedError(f"its part for {platform.machine} is for another processor")
        config = MachO.ParserConfig()
        config.parse_dyld_rebases = False
        # Kept in a variable, since the binary lives only as long as this does.
        parsed = MachO.parse(file if image.size == whole.size else image.all(), config)
        if not parsed or not (binary := parsed.at(0)):
            raise DamagedError("its headers are not those of a Mach-O file")
        _check_layout(binary, image)
        return _read(binary, image, tuple(parts), platform)


def _parts(image: Image) -> dict[str, tuple[int, int]]:
    parts = fat_parts(image.read(0, min(HEAD, image.size), "the header"))
    for processor, (offset, size) in parts.items():
        image.require(offset, size, f"its part for {processor}")
    return parts


def _read(
    binary: MachO.Binary, image: Image, processors: tuple[str, ...], platform: Platform
) -> Native:
    commands = [(it.command, checked_name(it.name)) for it in binary.libraries]
    needed = [name for kind, name in commands if kind != _COMMAND.ID_DYLIB]
    exports = dict(_exports(binary))
    imports = {name: it for name, it in _imports(binary, needed) if it or name not in exports}
    constants = [
        (it.offset, it.size) for it in binary.sections if it.name in {"__const", "__cstring"}
    ]
    signed = binary.code_signature
    place = (signed.data_offset, signed.data_size) if signed else None
    return Native(
        system=System.MACOS,
        processors=processors,
        is_library=True,
        soname=next((name for kind, name in commands if kind == _COMMAND.ID_DYLIB), ""),
        needed=tuple(dict.fromkeys(needed)),
        optional=frozenset(name for kind, name in commands if kind == _COMMAND.LOAD_WEAK_DYLIB),
        reexported=tuple(name for kind, name in commands if kind == _COMMAND.REEXPORT_DYLIB),
        rpath=tuple(checked_name(it.path) for it in binary.rpaths if it.path),
        imports=imports,
        exports=frozenset(exports),
        forwards={name: target for name, target in exports.items() if target},
        oldest_macos=_oldest_macos(binary),
        # Only Apple's own processors insist on one.
        signature_fault=signature_fault(image, place) if platform.machine == "arm64" else "",
        pybind11=read_pybind11(image, constants) if "PyErr_SetString" in imports else None,
    )


def _check_layout(binary: MachO.Binary, image: Image) -> None:
    """Lief passes over a command that it does not know, and a table that it cannot find."""
    header, commands = binary.header, list(binary.commands)
    sizes = [command.size for command in commands]
    if len(commands) != header.nb_cmds or sum(sizes) != header.sizeof_cmds:
        raise DamagedError("its load commands are not whole")
    for segment in binary.segments:
        image.require(segment.file_offset, segment.file_size, "a segment")
    if not (binary.has_dyld_chained_fixups or binary.has_dyld_info or binary.has_symbol_command):
        raise DamagedError("it has no table of its symbols")
    for command in commands:
        if isinstance(command, MachO.UnknownCommand):
            (kind,) = image.one("<I", command.command_offset, "a load command")
            if kind & _REQUIRED or kind > _HIGHEST_COMMAND:
                raise DamagedError(f"it has the load command {kind:#x}, which is not known")


def _imports(binary: MachO.Binary, needed: Sequence[str]) -> Iterator[tuple[str, Needed | None]]:
    names_libraries = binary.header.has(MachO.Header.FLAGS.TWOLEVEL)
    for symbol, ordinal, is_weak in _bindings(binary):
        if not symbol or not _LOWEST_ORDINAL <= ordinal <= len(needed):
            raise DamagedError("an import names no symbol, or a library that it does not list")
        if not is_weak and (ordinal != _SELF or not names_libraries):
            library = Needed(needed[ordinal - 1]) if ordinal > 0 and names_libraries else None
            yield _in_c(symbol.name), library


def _bindings(binary: MachO.Binary) -> list[tuple[MachO.Symbol | None, int, bool]]:
    """Each import, the number of its library, and whether it is weak, from what dyld binds by."""
    if fixups := binary.dyld_chained_fixups:
        if len(fixups.bindings) < fixups.imports_count:
            raise DamagedError("its table of imports is not whole")
        return [(it.symbol, it.library_ordinal, it.weak_import) for it in fixups.bindings]
    undefined = [it for it in binary.symbols if it.category == MachO.Symbol.CATEGORY.UNDEFINED]
    if info := binary.dyld_info:
        # That class only lets one of several definitions win.
        bound = (it for it in info.bindings if it.binding_class != MachO.DyldBindingInfo.CLASS.WEAK)
        bindings = [(it.symbol, it.library_ordinal, it.weak_import) for it in bound]
        # These tables are programs, and a stray byte ends one early.
        programs = bytes(info.bind_opcodes) + bytes(info.lazy_bind_opcodes)
        unbound = {it.name for it in undefined} - {it.name for it, *_ in bindings if it}
        if any(_NAMES_A_SYMBOL + f"{name!s}\0".encode() in programs for name in unbound):
            raise DamagedError("its table of imports is not whole")
        return bindings
    # Only the oldest kind of file goes by its symbol table. There the number is a byte.
    return [
        (it, (it.library_ordinal + 2) % 256 - 2, bool(it.description & _WEAK_REFERENCE))
        for it in undefined
    ]


def _exports(binary: MachO.Binary) -> Iterator[tuple[str, tuple[str, str] | None]]:
    """Each with the library and name that it stands for, if it is re-exported."""
    if not (table := binary.dyld_exports_trie or binary.dyld_info):
        defined = (it for it in binary.symbols if it.category == MachO.Symbol.CATEGORY.EXTERNAL)
        yield from ((_in_c(it.name), None) for it in defined)
    for export in table.exports if table else ():
        if not export.symbol:
            raise DamagedError("an export has no name")
        name, library = _in_c(export.symbol.name), export.alias_library
        alias = _in_c(export.alias.name) if export.alias and export.alias.name else name
        yield name, (checked_name(library.name), alias) if library else None


def _oldest_macos(binary: MachO.Binary) -> tuple[int, ...]:
    if binary.build_version:
        return tuple(binary.build_version.minos[:2])
    return tuple(binary.version_min.version[:2]) if binary.version_min else ()


def _in_c(symbol: str | bytes) -> str:
    return checked_name(symbol).removeprefix("_")
