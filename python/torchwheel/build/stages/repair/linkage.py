"""What the libraries in an unpacked wheel need, and where they look for it."""

import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

from torchwheel.errors import BuildError
from torchwheel.system import Command, storage
from torchwheel.wheel.built import installed_path
from torchwheel.wheel.elf import ELF_MAGIC

Run = Callable[[str, Command], None]  # given the problem to report, and a command


@dataclass(frozen=True)
class Linkage:
    """What the loader reads of an ELF file. This reads any processor's."""

    path: Path
    soname: str
    needed: tuple[str, ...]
    folders: tuple[str, ...]
    is_runpath: bool
    build_id: str

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if it is no ELF file."""
        from elftools.common.exceptions import ELFError  # slow to import
        from elftools.elf.elffile import ELFFile

        with path.open("rb") as file:
            if file.read(len(ELF_MAGIC)) != ELF_MAGIC:
                return None
            try:
                segments: list[Any] = list(ELFFile(file).iter_segments())
                tags = [t for s in segments if s["p_type"] == "PT_DYNAMIC" for t in s.iter_tags()]
                notes = [n for s in segments if s["p_type"] == "PT_NOTE" for n in s.iter_notes()]
            except ELFError as error:
                problem = f"{path.name} is a damaged ELF file: {error}"
                raise BuildError(problem, fix="rebuild it") from None

        def entries(kind: str) -> list[str]:
            return [getattr(tag, kind) for tag in tags if hasattr(tag, kind)]

        searched = entries("runpath") or entries("rpath")
        ids = (note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID")
        return cls(
            path,
            next(iter(entries("soname")), path.name),
            tuple(entries("needed")),
            tuple(folder for entry in searched for folder in entry.split(":")),
            bool(entries("runpath")),
            next(ids, ""),
        )

    def search_only(self, folders: Sequence[str], run: Run) -> None:
        # RPATH is inherited by what a library needs and RUNPATH is not, so the kind must stay.
        kind = [] if self.is_runpath else ["--force-rpath"]
        # Setting it overwrites the old text, which removing it alone would leave in the file.
        problem = f"the RPATH of {self.path.name} could not be rewritten"
        run(problem, ["patchelf", *kind, "--set-rpath", ":".join(folders), self.path])
        if not folders:
            run(problem, ["patchelf", "--remove-rpath", self.path])


def binaries_in(tree: Path) -> list[Linkage]:
    return list(filter(None, map(Linkage.read, sorted(filter(Path.is_file, tree.rglob("*"))))))


def absolute_rpaths(binaries: Iterable[Linkage], work: Path) -> list[str]:
    """Those of the builder's folders in which a library to vendor may lie."""
    ours = (work, storage.cache_folder())
    folders = (f for binary in binaries for f in binary.folders if f.startswith("/"))
    return [f for f in dict.fromkeys(folders) if not any(map(Path(f).is_relative_to, ours))]


def make_portable(
    binary: Linkage, tree: Path, elsewhere: Mapping[str, PurePosixPath], run: Run
) -> None:
    """Remove the builder's paths, and lead to each library that is `elsewhere` in the venv."""
    kept = [folder for folder in binary.folders if folder.startswith(("$ORIGIN", "${ORIGIN}"))]
    own = installed_path(str(binary.path.relative_to(tree))).parent
    for name in filter(elsewhere.__contains__, binary.needed):
        way = f"$ORIGIN/{posixpath.relpath('/' / elsewhere[name].parent, '/' / own)}"
        kept += [] if way in kept else [way]
    if kept != [*binary.folders]:
        binary.search_only(kept, run)
