"""What Windows' loader reads in a DLL."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lief import PE

from torchwheel.variants.platforms import Platform, System
from torchwheel.wheel.gpu_code import read_gpu_code, unread_families
from torchwheel.wheel.image import DamagedError, Image
from torchwheel.wheel.native import Native, Needed, by_ordinal
from torchwheel.wheel.traits import read_pybind11
from torchwheel.wheel.with_lief.names import checked_name

_TABLES = {
    PE.DataDirectory.TYPES.EXPORT_TABLE: "the export table",
    PE.DataDirectory.TYPES.IMPORT_TABLE: "the import table",
    PE.DataDirectory.TYPES.DELAY_IMPORT_DESCRIPTOR: "the table of delayed imports",
    PE.DataDirectory.TYPES.BASE_RELOCATION_TABLE: "the table of relocations",
    PE.DataDirectory.TYPES.IAT: "the table of imported addresses",
}
_LONGEST_SECTION_NAME = 8


class _Section(NamedTuple):
    offset: int
    size: int


def read_pe(file: Path, platform: Platform) -> Native:
    """Raises DamagedError."""
    config = PE.ParserConfig()
    config.parse_signature = config.parse_rsrc = config.parse_reloc = False
    config.parse_exceptions = config.parse_arm64x_binary = False
    with file.open("rb") as opened:
        image = Image(opened)
        if not (binary := PE.parse(file, config)):
            raise DamagedError("its headers are not those of a PE file")
        sections = _sections(binary, image)
        _check_tables(binary, image)

        def named(name: bytes) -> _Section | None:
            """By its name in ELF."""
            return sections.get(b".rdata" if name == b".rodata" else name[:_LONGEST_SECTION_NAME])

        linked = [_dll(it.name) for it in binary.imports]
        delayed = [_dll(it.name) for it in binary.delay_imports]
        imports, exports = dict(_imports(binary)), dict(_exports(binary))
        data = filter(None, map(named, (b".rodata", b".data")))
        return Native(
            system=System.WINDOWS,
            processors=(platform.machine,),
            is_library=True,
            needed=tuple(dict.fromkeys([*linked, *delayed])),
            optional=frozenset(delayed) - frozenset(linked),
            imports=imports,
            exports=frozenset(exports),
            forwards={name: target for name, target in exports.items() if target},
            pybind11=read_pybind11(image, [*data]) if "PyErr_SetString" in imports else None,
            gpu_code=read_gpu_code(image, named, imports),
            unread_gpu_code=unread_families(named),
        )


def _sections(binary: PE.Binary, image: Image) -> dict[bytes, _Section]:
    """The loader refuses a file unless they lie in it, and follow each other in memory."""
    sections, header = {}, binary.optional_header
    if header.magic != PE.PE_TYPE.PE32_PLUS:
        raise DamagedError("its header is not that of a 64-bit file")
    if header.numberof_rva_and_size <= max(kind.value for kind in _TABLES):
        raise DamagedError("its list of tables is not whole")
    if not 0 < len(binary.sections) == binary.header.numberof_sections:
        raise DamagedError("its section table is not whole")
    end = header.sizeof_headers
    for section in binary.sections:
        image.require(section.pointerto_raw_data, section.sizeof_raw_data, "a section")
        if not end <= section.virtual_address < end + max(1, header.section_alignment):
            raise DamagedError("its sections do not follow each other")
        in_memory = section.virtual_size or section.sizeof_raw_data
        end = section.virtual_address + in_memory
        name = section.name if isinstance(section.name, bytes) else section.name.encode()
        sections[name] = _Section(
            section.pointerto_raw_data, min(in_memory, section.sizeof_raw_data)
        )
    if end > header.sizeof_image:
        raise DamagedError("a section lies past the end of its image")
    return sections


def _check_tables(binary: PE.Binary, image: Image) -> None:
    """Lief passes over a table that it cannot find, and stops reading one without a word."""
    types, places = PE.DataDirectory.TYPES, {}
    for kind, what in _TABLES.items():
        if (table := binary.data_directory(kind)) and (table.rva or table.size):
            places[kind] = _place(binary, table, what)
    offset, size = places.get(types.IAT, (0, 0))
    slots = sum(any(slot) for slot in image.many("<Q", offset, size // 8, _TABLES[types.IAT]))
    counts = [len(it.entries) for it in binary.imports]
    if not all(counts) or sum(counts) < slots:
        raise DamagedError("the import table is not whole")
    delayed = [len(it.entries) for it in binary.delay_imports]
    if types.DELAY_IMPORT_DESCRIPTOR in places and not (delayed and all(delayed)):
        raise DamagedError("the table of delayed imports is not whole")
    if types.EXPORT_TABLE in places and not _has_every_export(binary.get_export()):
        raise DamagedError("the export table is not whole")


def _place(binary: PE.Binary, table: PE.DataDirectory, what: str) -> tuple[int, int]:
    for section in binary.sections:
        if (
            0
            <= (start := table.rva - section.virtual_address)
            <= section.sizeof_raw_data - table.size
        ):
            return section.pointerto_raw_data + start, table.size
    raise DamagedError(f"{what} lies in no section")


def _has_every_export(table: PE.Export | None) -> bool:
    return (
        table is not None
        and sum(bool(it.name) for it in table.entries) >= table.names_addr_table_cnt
    )


def _imports(binary: PE.Binary) -> Iterator[tuple[str, Needed]]:
    libraries: list[PE.Import | PE.DelayImport] = [*binary.imports, *binary.delay_imports]
    for library in libraries:
        needed = Needed(_dll(library.name))
        for entry in library.entries:
            is_number = entry.is_ordinal
            name = (
                by_ordinal(entry.ordinal, needed.library) if is_number else checked_name(entry.name)
            )
            yield name, needed


def _exports(binary: PE.Binary) -> Iterator[tuple[str, tuple[str, str] | None]]:
    """By name and by number, each with where it is forwarded to, if it is."""
    table = binary.get_export()
    for entry in table.entries if table else ():
        target = None
        if entry.is_forwarded:
            forward = entry.forward_information
            # The last dot ends the library's name, which has no extension if that is `.dll`.
            library, _, name = f"{forward.library}.{forward.function}".rpartition(".")
            target = _dll(library), checked_name(name)
        yield by_ordinal(entry.ordinal), target
        if entry.name:
            yield checked_name(entry.name), target


def _dll(name: str | bytes) -> str:
    text = checked_name(name).lower()
    return text if "." in text else f"{text}.dll"
