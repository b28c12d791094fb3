"""What a merge has to know of a library: what it is made of, and which files it leads to."""

import hashlib
import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torchwheel.build.stages.repair.linkage import Linkage
from torchwheel.system import storage
from torchwheel.wheel.elf import read_elf

# An RPATH that named the work folder has left its length in these. What they mean is compared.
_OF_THE_LINKER = re.compile(
    r"\.(dyn(amic|str|sym)|(gnu\.)?hash|gnu\.version.*|note\.gnu\.build-id)"
)
_IS_LOADED = 0x2
_FILE_NAME = re.compile(rb"[\w.+-]{3,255}")


@dataclass(frozen=True)
class Library:
    """Two with the same `essence` behave alike, though their bytes may differ."""

    linkage: Linkage
    essence: str
    is_program: bool
    modules: frozenset[str]  # that Python can import from it
    finds_itself: bool  # it asks where it lies, and so may look for files beside that
    opens: frozenset[str]  # the names in its strings, if it opens files by name

    @classmethod
    def read(cls, path: Path, names: Container[str]) -> Self | None:
        """None if it is no ELF file. `names` are those of the wheel's files and folders."""
        from elftools.elf.elffile import ELFFile  # slow to import

        if not (linkage := Linkage.read(path)):
            return None
        code, strings = hashlib.sha256(), b""
        with path.open("rb") as file:
            elf = read_elf(file, with_gpu_code=False)
            loaded = [it for it in ELFFile(file).iter_sections() if it["sh_flags"] & _IS_LOADED]
            for section in sorted(loaded, key=lambda it: it.name):
                if section["sh_type"] == "SHT_NOBITS":
                    code.update(b"%d" % section["sh_size"])
                elif not _OF_THE_LINKER.fullmatch(section.name):
                    code.update(data := section.data())
                    strings = data if section.name == ".rodata" else strings
        essence = storage.digest(
            code.hexdigest() if loaded and elf.is_library else storage.sha256_of(path),
            [linkage.soname, linkage.needed, linkage.folders, linkage.is_runpath],
            [sorted(elf.exports), sorted(elf.imports.items(), key=str)],
        )
        finds_itself = not {"dladdr", "dladdr1", "dlinfo"}.isdisjoint(elf.imports)
        words = _FILE_NAME.finditer(strings if finds_itself or "dlopen" in elf.imports else b"")
        return cls(
            linkage,
            essence,
            is_program=any(section.name == ".interp" for section in loaded) or not elf.is_library,
            modules=frozenset(
                it.partition("_")[2]
                for it in elf.exports
                if it.startswith(("PyInit_", "PyModExport_"))
            ),
            finds_itself=finds_itself,
            opens=frozenset(name for word in words if (name := word[0].decode()) in names),
        )
