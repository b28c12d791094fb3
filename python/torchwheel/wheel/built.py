"""What a wheel that was just built installs, and how its identity is rewritten."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Self

from torchwheel.variants import TorchBuild
from torchwheel.variants.platforms import System
from torchwheel.wheel.archive import Member, open_archive
from torchwheel.wheel.bundle import Bundle
from torchwheel.wheel.elf import ELF_MAGIC, Elf
from torchwheel.wheel.headers import is_named_for

_IN_DATA = re.compile(r"^[^/]+\.data/(pure|plat)lib/")


def with_identity(metadata: str, name: str, version: str, requires: Sequence[str]) -> str:
    """A METADATA or PKG-INFO with those fields replaced. The email package would refold others."""
    head, _, description = metadata.partition("\n\n")
    fields = re.split(r"\n(?![ \t])", head.rstrip("\n"))  # an indented line continues a field
    kept = [f for f in fields if not re.match(r"(?i)(name|version|requires-dist):", f)]
    # Setuptools wrote this field before the standard had it, and PyPI refuses it there.
    if re.search(r"(?im)^metadata-version: *(1\.|2\.[0-3]\b)", head):
        kept = [it for it in kept if not it.lower().startswith("license-file:")]
    kept.sort(key=lambda it: not it.lower().startswith("metadata-version:"))
    lines = [kept[0], f"Name: {name}", f"Version: {version}", *kept[1:]]
    lines += [f"Requires-Dist: {text}" for text in requires]
    return "\n".join(lines) + f"\n\n{description}"


def tag_of(wheel_name: str) -> str:
    """As the name spells it: `cp311-abi3-manylinux_2_28_x86_64`."""
    return "-".join(wheel_name.removesuffix(".whl").split("-")[-3:])


def build_tag_of(file_name: str) -> str:
    """Empty if it has none, or is no wheel."""
    parts = file_name.split("-")
    return parts[2] if file_name.endswith(".whl") and len(parts) == 6 else ""


def build_number_of(file_name: str) -> int:
    """Of two wheels that differ in nothing else, an installer takes the one with the higher."""
    return int(re.sub(r"\D.*", "", build_tag_of(file_name)) or -1)


def is_library_name(name: str) -> bool:
    return is_named_for(System.LINUX, name)


def installed_name(member: str) -> str:
    """Where a member lands, from site-packages."""
    return _IN_DATA.sub("", member)


def installed_path(member: str) -> PurePosixPath:
    return PurePosixPath(installed_name(member))


@dataclass(frozen=True)
class Wheel:
    """A wheel on disk. `files` and `libraries` are paths as installed in site-packages."""

    path: Path
    name: str
    version: str
    requires: tuple[str, ...]
    files: tuple[PurePosixPath, ...]
    libraries: tuple[PurePosixPath, ...]
    # Of one build in a bundle: where its layers' files lie, and the line that the merge added.
    moved: Mapping[PurePosixPath, PurePosixPath] = field(default_factory=dict, compare=False)
    first_line: str = ""

    @classmethod
    def read(cls, path: Path) -> Self:
        files, libraries = [], []
        with open_archive(path) as archive:
            metadata = archive.metadata()
            for name in (entry.filename for entry in archive.entries):
                place = installed_path(name)
                if not place.parts[0].endswith((".data", ".dist-info")):
                    files.append(place)
                    if is_library_name(name) and archive.head(name, len(ELF_MAGIC)) == ELF_MAGIC:
                        libraries.append(place)
        requires = tuple(metadata.get("requires_dist", ()))
        return cls(path, metadata["name"], metadata["version"], requires, (*files,), (*libraries,))

    def for_torch(self, torch: TorchBuild) -> Self:
        """A bundle as a process with that torch sees it. Any other wheel is the same for all."""
        with open_archive(self.path) as archive:
            bundle = Bundle.of(archive.build_info())
        if not bundle:
            return self
        places, stored = bundle.view(torch, self.files), set(self.libraries)
        libraries = tuple(place for place in places if places[place] in stored)
        moved = {place: it for place, it in places.items() if place != it}
        return replace(
            self, files=(*places,), libraries=libraries, moved=moved, first_line=bundle.first_line
        )

    def stored(self, file: PurePosixPath) -> PurePosixPath:
        return self.moved.get(file, file)

    @property
    def packages(self) -> list[PurePosixPath]:
        """The outermost folders that have an `__init__.py`."""
        folders = {file.parent for file in self.files if file.name == "__init__.py"}
        return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))

    @functools.cached_property
    def sources(self) -> dict[PurePosixPath, bytes]:
        """Its Python files, but for any that the reader's limits would cut short."""
        members = self._members(file for file in self.files if file.suffix == ".py")
        added = re.escape(self.first_line.strip().encode()) + rb"\r?\n" if self.first_line else b"^"
        return {
            path: re.sub(added, b"", it.head, count=1)
            for path, it in members.items()
            if len(it.head) == it.size
        }

    @functools.cached_property
    def top_level_extensions(self) -> dict[PurePosixPath, str]:
        """The libraries outside any folder that Python can import, each with its module's name."""
        found = {}
        for path, elf in self.elves([it for it in self.libraries if len(it.parts) == 1]).items():
            module = path.name.partition(".")[0]
            if elf.exports & {f"PyInit_{module}", f"PyModExport_{module}"}:
                found[path] = module
        return found

    def elves(self, libraries: Iterable[PurePosixPath]) -> dict[PurePosixPath, Elf]:
        return {path: it.elf for path, it in self._members(libraries).items() if it.elf}

    def _members(self, files: Iterable[PurePosixPath]) -> dict[PurePosixPath, Member]:
        wanted = {self.stored(file): file for file in files}
        with open_archive(self.path) as archive:
            entries = [it for it in archive.entries if installed_path(it.filename) in wanted]
            members = archive.read(entries, with_gpu_code=False)
        return {wanted[installed_path(it.name)]: it for it in members}
