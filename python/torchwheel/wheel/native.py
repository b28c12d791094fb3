"""What a loader needs to know of a compiled file, whether it is ELF, PE or Mach-O."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from torchwheel.variants.platforms import Platform, System
from torchwheel.wheel.gpu_code import Container, family_of
from torchwheel.wheel.traits import Pybind11


class Needed(NamedTuple):
    """The library that must define a symbol, and in ELF the version that it must have there."""

    library: str
    version: str = ""


@dataclass(frozen=True, kw_only=True)
class Native:
    """Of a file for another platform than its wheel's, only the first three fields are read.

    `imports` leaves out weak symbols, which may stay undefined. One that names no library is
    looked for in all that are loaded. Names are spelled as in C, without Mach-O's underscore, and
    those of DLLs are in lower case.
    """

    system: System = System.LINUX
    processors: tuple[str, ...] = ()  # a fat Mach-O file has several
    is_library: bool = False
    soname: str = ""  # or the install name
    needed: tuple[str, ...] = ()
    optional: frozenset[str] = frozenset()  # those of `needed` that are weak or delay-loaded
    reexported: tuple[str, ...] = ()  # those whose exports count as its own
    rpath: tuple[str, ...] = ()
    imports: Mapping[str, Needed | None] = field(default_factory=dict)
    exports: frozenset[str] = frozenset()
    # Those of `exports` that are another library's: its name, and their name there.
    forwards: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    oldest_macos: tuple[int, ...] = ()
    signature_fault: str = ""  # why macOS would not take its signature
    pybind11: Pybind11 | None = None
    gpu_code: Mapping[Container, int] = field(default_factory=dict)
    unread_gpu_code: frozenset[str] = frozenset()  # the families of code whose archs are not read

    def is_for(self, platform: Platform) -> bool:
        return self.system is platform.system and platform.machine in self.processors

    def is_library_for(self, platform: Platform) -> bool:
        return self.is_library and self.is_for(platform)

    @property
    def search_path(self) -> tuple[str, ...]:
        return self.rpath

    @property
    def code_families(self) -> set[str]:
        """The accelerators that it has code for."""
        return {*map(family_of, self.gpu_code), *self.unread_gpu_code}

    @property
    def has_gpu_code(self) -> bool:
        return bool(self.code_families)


def by_ordinal(ordinal: int, library: str = "") -> str:
    """The name of what a DLL exports by number. An import has the DLL's name before it."""
    return f"{library} #{ordinal}".lstrip()


def as_exported(imported: str) -> str:
    """The name that the library has for an import."""
    _, mark, ordinal = imported.rpartition(" #")
    return f"#{ordinal}" if mark else imported
