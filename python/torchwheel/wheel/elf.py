"""What the dynamic loader reads in a 64-bit ELF file.

This uses `struct`: pyelftools takes twenty times as long over a table such as libtorch_cpu's.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from torchwheel.variants import PLATFORMS
from torchwheel.variants.platforms import X86_64, Platform, System
from torchwheel.wheel.gpu_code import (
    FAMILY_OF_MACHINE,
    read_gpu_code,
    unread_families,
)
from torchwheel.wheel.image import DamagedError, Image, Seekable
from torchwheel.wheel.native import Native, Needed
from torchwheel.wheel.traits import Traits, read_pybind11

ELF_MAGIC = b"\x7fELF"

_EXECUTABLE, _SHARED = 2, 3
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_TLS, _PT_GNU_STACK = 1, 2, 3, 7, 0x6474E551
_SHT_NOBITS, _SHT_DYNSYM = 8, 11
_NEEDED, _HASH, _STRTAB, _SYMTAB, _STRSZ, _SONAME, _RPATH, _RUNPATH = 1, 4, 5, 6, 10, 14, 15, 29
_GNU_HASH, _VERSYM, _VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFE
_LOCAL, _WEAK = 0, 2
_SYMBOL, _SYMBOL_SIZE = "<IBxH16x", 24  # name, binding and type, section
_PAGE, _LARGE_PAGE = 4096, 65536
_MOST_VERSIONS = 0x7FFF  # a symbol has 15 bits to name its version


@dataclass(frozen=True)
class Elf(Native):
    """With what only ELF has."""

    machine: int
    runpath: tuple[str, ...] = ()
    versions: frozenset[Needed] = frozenset()
    executable_stack: bool = False
    misaligned: bool = False
    needs_small_pages: bool = False  # it cannot be loaded where a page has 64 KiB
    flushes_to_zero: bool = False
    static_tls: int = 0  # the bytes of thread-local storage that must lie in the static block

    def is_for(self, platform: Platform) -> bool:
        return platform.system is System.LINUX and self.machine == platform.elf_machine

    @property
    def search_path(self) -> tuple[str, ...]:
        return self.runpath or self.rpath

    @property
    def code_families(self) -> set[str]:
        return super().code_families | {*filter(None, [FAMILY_OF_MACHINE.get(self.machine)])}


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int
    in_memory: int
    alignment: int


class _Section(NamedTuple):
    name: int
    kind: int
    address: int
    offset: int
    size: int


def elf_header(head: bytes) -> Elf | None:
    """Only its processor, from a file's first bytes."""
    return Elf(int.from_bytes(head[18:20], "little")) if head.startswith(ELF_MAGIC) else None


def read_elf(file: Seekable, *, with_gpu_code: bool = True) -> Elf:
    """Raises DamagedError. Of a file for no known platform, only that is read."""
    image = Image(file)
    width, order, kind, machine = image.one("<4xBB10xHH", 0, "the ELF header")
    if width not in {1, 2} or order not in {1, 2}:
        raise DamagedError("the ELF header names no word size or byte order")
    if (width, order) != (2, 1):
        return Elf(machine=0)
    if kind not in {_EXECUTABLE, _SHARED} or all(machine != it.elf_machine for it in PLATFORMS):
        return Elf(machine)
    at, sections_at, count, section_count, names = image.one("<32xQQ8xH2xHH", 0, "the ELF header")
    segments = [*map(_Segment._make, image.many("<IIQQ8xQQQ", at, count, "the segment table"))]
    rows = image.many("<II8xQQQ24x", sections_at, section_count, "the section table")
    sections = [*map(_Section._make, rows)]
    dynamic = next((s for s in segments if s.kind == _PT_DYNAMIC and s.size), None)
    if not dynamic:  # a static program, or debug information
        return Elf(machine)

    loads = [segment for segment in segments if segment.kind == _PT_LOAD]
    misaligned = any((load.address - load.offset) % _PAGE for load in loads)
    for load in [] if misaligned else loads:
        image.require(load.offset, load.size, "a segment")
    # Misaligned segments lead to the wrong bytes, but the sections still tell the rest.
    spans = [s for s in sections if s.address and s.kind != _SHT_NOBITS] if misaligned else loads
    reader = _Dynamic(image, dynamic, spans)
    elf, traits = (
        reader.read(machine, sections),
        Traits(image, machine, reader.tags, reader.offset_of),
    )
    tls = sum(segment.in_memory for segment in segments if segment.kind == _PT_TLS)
    named = functools.partial(_section, image, sections, names)
    constants = named(b".rodata") if "PyErr_SetString" in elf.imports else None
    is_program = kind == _EXECUTABLE or (
        not elf.soname and any(s.kind == _PT_INTERP for s in segments)
    )
    return replace(
        elf,
        is_library=not is_program,
        misaligned=misaligned,
        needs_small_pages=any(
            (it.address - it.offset | it.alignment) % _LARGE_PAGE for it in loads
        ),
        # Without that segment, the loader assumes the worst on x86_64.
        executable_stack=next(
            (bool(s.flags & 1) for s in segments if s.kind == _PT_GNU_STACK),
            machine == X86_64.elf_machine,
        ),
        flushes_to_zero=traits.flushes_to_zero(),
        static_tls=tls if tls and traits.has_static_tls(reader.is_defined) else 0,
        pybind11=read_pybind11(image, [(constants.offset, constants.size)]) if constants else None,
        gpu_code=read_gpu_code(image, named, elf.imports) if with_gpu_code else {},
        unread_gpu_code=unread_families(named) if with_gpu_code else frozenset(),
    )


def _section(
    image: Image, sections: Sequence[_Section], index: int, name: bytes
) -> _Section | None:
    if not sections:
        return None
    if index >= len(sections):
        raise DamagedError("the section names lie outside the section table")
    names = image.read(sections[index].offset, sections[index].size, "the list of section names")
    fitting = (it for it in sections if names.startswith(name + b"\0", it.name))
    return next((it for it in fitting if it.kind != _SHT_NOBITS), None)


class _Dynamic:
    """The dynamic segment, and the tables that it points to."""

    def __init__(self, image: Image, own: _Segment, spans: Sequence[_Segment | _Section]) -> None:
        self._image, self._spans = image, spans
        rows = image.many("<qQ", own.offset, own.size // 16, "the dynamic segment")
        self._entries = list(itertools.takewhile(lambda entry: entry[0], rows))
        self.tags = dict(self._entries)
        table = self._offset(_STRTAB, "the string table")
        raw = image.read(table, self.tags.get(_STRSZ, 0), "the string table")
        self._strings = raw.decode("latin-1")  # keeps the offsets
        # Names may overlap, so a small table could otherwise be made to fill the memory.
        self._allowance = 8 * len(raw) + (1 << 16)

    def read(self, machine: int, sections: Sequence[_Section]) -> Elf:
        versions = dict(itertools.islice(self._versions(), _MOST_VERSIONS))
        imports, exports = {}, set()
        for (name, info, section), version in self._symbols(sections):
            if info >> 4 == _LOCAL:
                continue
            if section:
                exports.add(self._string(name))
            elif info >> 4 != _WEAK:
                imports[self._string(name)] = versions.get(version & _MOST_VERSIONS)
        return Elf(
            machine,
            soname="".join(self._texts(_SONAME)[:1]),
            needed=self._texts(_NEEDED),
            rpath=self._folders(_RPATH),
            runpath=self._folders(_RUNPATH),
            imports=imports,
            exports=frozenset(exports),
            versions=frozenset(versions.values()),
        )

    def is_defined(self, index: int) -> bool:
        what = "the symbol table"
        offset = self._offset(_SYMTAB, what) + index * _SYMBOL_SIZE
        return bool(self._image.one(_SYMBOL, offset, what)[2])

    def _offset(self, tag: int, what: str) -> int:
        return self.offset_of(self.tags.get(tag, -1), what)

    def offset_of(self, address: int, what: str) -> int:
        for span in self._spans:
            if span.address <= address < span.address + span.size:
                return address - span.address + span.offset
        raise DamagedError(f"{what} lies in no segment")

    def _string(self, start: int) -> str:
        end = self._strings.find("\0", start) if start < len(self._strings) else -1
        self._allowance -= end - start
        if end < 0 or self._allowance < 0:
            raise DamagedError("a name runs past the end of the string table")
        return self._strings[start:end]

    def _texts(self, wanted: int) -> tuple[str, ...]:
        texts = (self._string(value) for tag, value in self._entries if tag == wanted)
        return tuple(text.encode("latin-1").decode(errors="replace") for text in texts)

    def _folders(self, tag: int) -> tuple[str, ...]:
        return tuple(folder for text in self._texts(tag) for folder in text.split(":") if folder)

    def _symbols(self, sections: Sequence[_Section]) -> Iterator[tuple[tuple[int, ...], int]]:
        listed = next((s.size // _SYMBOL_SIZE for s in sections if s.kind == _SHT_DYNSYM), None)
        count = self._hashed_count() if listed is None else listed
        what = "the symbol table"
        symbols = self._image.many(_SYMBOL, self._offset(_SYMTAB, what), count, what)
        if _VERSYM not in self.tags:
            return zip(symbols, itertools.repeat(0))
        what = "the table of symbol versions"
        versions = self._image.one(f"<{count}H", self._offset(_VERSYM, what), what)
        return zip(symbols, versions, strict=True)

    def _hashed_count(self) -> int:
        """The number of symbols in a file that was stripped of its section table."""
        what = "the hash table"
        if _HASH in self.tags:
            return int(self._image.one("<4xI", self._offset(_HASH, what), what)[0])
        start = self._offset(_GNU_HASH, what)
        buckets, first, words = self._image.one("<III", start, what)
        start += 16 + 8 * words
        last: int = max((n for (n,) in self._image.many("<I", start, buckets, what)), default=0)
        if last < first:
            return int(first)
        start += 4 * (buckets + last - first)
        room = min(1 << 16, max(0, self._image.size - start) // 4)
        for length, (link,) in enumerate(self._image.many("<I", start, room, what), 1):
            if link & 1:
                return last + length
        raise DamagedError("the hash table has a chain without an end")

    def _versions(self) -> Iterator[tuple[int, Needed]]:
        what = "the table of needed versions"
        offset = self._offset(_VERNEED, what) if _VERNEED in self.tags else None
        while offset is not None:
            library, first, following = self._image.one("<4xIII", offset, what)
            position, step = offset, first or 16
            while step:
                position += step
                index, name, step = self._image.one("<6xHII", position, what)
                yield index & _MOST_VERSIONS, Needed(self._string(library), self._string(name))
            offset = offset + following if following else None
