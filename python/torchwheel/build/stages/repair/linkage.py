"""What the libraries in an unpacked wheel need, and where they look for it."""

import os
import platform
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, Self

from torchwheel.audit.linking.policy import system_libraries
from torchwheel.errors import BuildError
from torchwheel.system import Command, storage
from torchwheel.toolchain.scripts.link import PADDING
from torchwheel.wheel.built import installed_path, is_library_name
from torchwheel.wheel.elf import ELF_MAGIC

Run = Callable[[str, Command], None]  # given the problem to report, and a command

ORIGIN = re.compile(r"^\$(ORIGIN|\{ORIGIN\})")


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
        # RPATH is inherited by what a library needs and RUNPATH is not, so it must stay one.
        kind = [] if self.is_runpath else ["--force-rpath"]
        # Setting it overwrites the old text, which removing it alone would leave in the file.
        problem = f"the RPATH of {self.path.name} could not be rewritten"
        old, new = (os.fsencode(":".join(it)) for it in (self.folders, folders))
        is_padded = any(folder.startswith(PADDING) for folder in self.folders)
        start = self.path.read_bytes().find(old + b"\0") if is_padded else -1
        run(problem, ["patchelf", *kind, "--set-rpath", ":".join(folders), self.path])
        if start >= 0 and len(new) < len(old):
            with self.path.open("r+b") as file:  # patchelf leaves an X for each old character
                file.seek(start + len(new))
                file.write(bytes(len(old) - len(new)))
        if not folders:
            run(problem, ["patchelf", "--remove-rpath", self.path])

    def name_its_libc(self, run: Run) -> None:
        """Auditwheel cannot choose a tag for a Python module that the linker left with none."""
        if any(name.startswith("libc.") for name in self.needed):
            return
        is_module = is_library_name(self.path.name) and b"PyInit_" in self.path.read_bytes()
        if is_module and platform.libc_ver()[0] == "glibc":
            command: Command = ["patchelf", "--add-needed", "libc.so.6", self.path]
            run(f"{self.path.name} could not be given a libc", command)


def binaries_in(tree: Path) -> list[Linkage]:
    return list(filter(None, map(Linkage.read, sorted(filter(Path.is_file, tree.rglob("*"))))))


def absolute_rpaths(binaries: Iterable[Linkage], work: Path) -> list[str]:
    """Those of the builder's folders in which a library to vendor may lie."""
    ours = (work, storage.cache_folder(), Path(PADDING))
    folders = (f for binary in binaries for f in binary.folders if f.startswith("/"))
    return [f for f in dict.fromkeys(folders) if not any(map(Path(f).is_relative_to, ours))]


def make_portable(
    binaries: Sequence[Linkage], tree: Path, elsewhere: Mapping[str, PurePosixPath], run: Run
) -> None:
    """Remove the builder's paths, and lead to siblings and to what is `elsewhere` in the venv."""
    places = {it: installed_path(str(it.path.relative_to(tree))) for it in binaries}
    by_name = defaultdict(list)
    for place in places.values():
        by_name[place.name].append(place.parent)
    for binary, place in places.items():
        siblings = [by_name[name] for name in binary.needed if name not in system_libraries()]
        wanted = [[elsewhere[name].parent] for name in binary.needed if name in elsewhere]
        folders = _leading_to([*filter(None, siblings), *wanted], place.parent, binary.folders)
        # LD_LIBRARY_PATH comes before a RUNPATH, so a user's library could displace a sibling.
        is_runpath = binary.is_runpath and not any(siblings)
        if (folders, is_runpath) != ([*binary.folders], binary.is_runpath):
            replace(binary, is_runpath=is_runpath).search_only(folders, run)


def _leading_to(
    needs: Iterable[Sequence[PurePosixPath]], own: PurePosixPath, entries: Sequence[str]
) -> list[str]:
    """Each need has the folders that could meet it. Of several, only the project can choose."""
    kept = [entry for entry in entries if ORIGIN.match(entry)]
    reached = {posixpath.normpath(f"{own}/{ORIGIN.sub('', entry)}") for entry in kept}
    for folders in needs:
        nearest = [own] if own in folders else folders
        if reached.isdisjoint(map(str, folders)) and len(nearest) == 1:
            reached.add(str(nearest[0]))
            kept.append(f"$ORIGIN/{posixpath.relpath('/' / nearest[0], '/' / own)}")
    return kept
