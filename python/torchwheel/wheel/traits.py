"""What a library does to the process that loads it, as far as its bytes show."""

import contextlib
import re
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torchwheel.variants.platforms import AARCH64, X86_64
from torchwheel.wheel.image import DamagedError, Image

_RELA, _RELASZ, _INIT_ARRAY, _INIT_ARRAYSZ, _FLAGS = 7, 8, 25, 27, 30
_STATIC_TLS = 0x10
_MOST_INITIALISERS = 20_000
_INITIALISER_BYTES = 48

_INTERNALS = re.compile(rb"__pybind11_internals_v\d\w{0,150}")
_CHECKS_PYTHON = b"Python version mismatch: module was compiled for Python"
# Types that torch binds with pybind11, and that it has no converter for in its headers.
_BOUND_BY_TORCH = (
    "c10::DispatchKey",
    "c10::DispatchKeySet",
    "c10d::ProcessGroup",
    "c10d::ReduceOp",
    "torch::jit::Graph",
)
_PIECE, _OVERLAP = 4 << 20, 256


class _Processor(NamedTuple):
    relative: int  # two kinds of relocation
    tls_offset: int
    flags_static_tls: bool  # every linker marks a library that has such a relocation
    sets_fast_math: re.Pattern[bytes]  # the code of crtfastmath.o's initialiser


_PROCESSORS = {
    # stmxcsr, an `or` with the bits of FTZ and DAZ, and ldmxcsr
    X86_64.elf_machine: _Processor(
        8, 18, flags_static_tls=True,
        sets_fast_math=re.compile(
            rb"(?s)\x0f\xae\x5c\x24.{1,12}\x40\x80\x00\x00.{0,8}\x0f\xae\x54\x24"
        ),
    ),
    # a `mov` of the bit of FZ, and `msr fpcr`
    AARCH64.elf_machine: _Processor(
        1027, 1030, flags_static_tls=False,
        sets_fast_math=re.compile(rb"[\x00-\x1f]\x20\xa0[\x52\xd2][\x00-\x1f]\x44\x1b\xd5"),
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Pybind11:
    """Modules see each other's types only if `internals` is the same."""

    internals: str
    checks_python: bool  # its import fails on another Python than it was compiled for
    torch_types: tuple[str, ...]


@dataclass(frozen=True)
class Traits:
    """Reads them. `offset` turns an address into a place in the file, given what lies there."""

    image: Image
    machine: int
    tags: Mapping[int, int]  # of the dynamic segment
    offset: Callable[[int, str], int]

    @property
    def _processor(self) -> _Processor:
        return _PROCESSORS[self.machine]

    def flushes_to_zero(self) -> bool:
        with contextlib.suppress(DamagedError):  # an initialiser may be another library's
            return any(map(self._processor.sets_fast_math.search, self._initialisers()))
        return False

    def has_static_tls(self, is_defined: Callable[[int], bool]) -> bool:
        """The flag alone may be for another library's variable, so the relocations decide."""
        may_have = self.tags.get(_FLAGS, 0) & _STATIC_TLS or not self._processor.flags_static_tls
        return bool(may_have) and any(
            kind == self._processor.tls_offset and (not symbol or is_defined(symbol))
            for _, kind, symbol, _ in self._relocations()
        )

    def _initialisers(self) -> Iterator[bytes]:
        what, start = "the initialisers", self.tags.get(_INIT_ARRAY, 0)
        if not (count := min(self.tags.get(_INIT_ARRAYSZ, 0) // 8, _MOST_INITIALISERS)):
            return
        addresses = self.image.one(f"<{count}Q", self.offset(start, what), what)
        if not all(addresses):  # lld leaves them to the relocations
            addresses = tuple(
                addend
                for place, kind, _, addend in self._relocations()
                if kind == self._processor.relative and start <= place < start + 8 * count
            )
        for address in addresses[:_MOST_INITIALISERS]:
            offset = self.offset(address, what)
            yield self.image.read(offset, min(_INITIALISER_BYTES, self.image.size - offset), what)

    def _relocations(self) -> Iterator[tuple[int, ...]]:
        what, layout = "the relocations", "<QIIq"
        if not (count := self.tags.get(_RELASZ, 0) // struct.calcsize(layout)):
            return iter(())
        return self.image.many(layout, self.offset(self.tags.get(_RELA, -1), what), count, what)


def read_pybind11(image: Image, sections: Sequence[tuple[int, int]]) -> Pybind11 | None:
    """From the sections of constants, which are read in pieces as they can hold whole models."""

    def pieces() -> Iterator[bytes]:
        for offset, size in sections:
            for start in range(0, size, _PIECE):
                yield image.read(offset + start, min(_PIECE + _OVERLAP, size - start), "a section")

    found = [match[0] for piece in pieces() if (match := _INTERNALS.search(piece))]
    if not found:
        return None
    internals = max(found, key=len)  # a piece may end inside it
    types = {_type_name(it, by_msvc=b"_ms" in internals): it for it in _BOUND_BY_TORCH}
    present = {text for piece in pieces() for text in (_CHECKS_PYTHON, *types) if text in piece}
    return Pybind11(
        internals.decode(),
        _CHECKS_PYTHON in present,
        tuple(name for text, name in types.items() if text in present),
    )


def _type_name(name: str, *, by_msvc: bool) -> bytes:
    """What `typeid` has for it, less the letters by which MSVC tells a class from an enum."""
    parts = name.split("::")
    if by_msvc:
        return f"{'@'.join(reversed(parts))}@@\0".encode()
    return b"\0N%bE\0" % "".join(f"{len(part)}{part}" for part in parts).encode()
