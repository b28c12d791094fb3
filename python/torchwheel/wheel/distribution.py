"""What a built wheel holds, and which Pythons it installs on."""

import email.parser
import functools
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from packaging import tags
from packaging.utils import parse_wheel_filename

ELF_MAGIC = b"\x7fELF"


@functools.cache
def supported_tags(python: str) -> frozenset[tags.Tag]:
    """The tags that a CPython such as `3.12` or `3.14t` accepts on this machine."""
    version = tuple(map(int, python.removesuffix("t").split(".")))
    abi = f"cp{python.replace('.', '')}"
    own = tags.cpython_tags(version, abis=[abi])
    return frozenset([*own, *tags.compatible_tags(version, abi.removesuffix("t"))])


def installs_on(file_name: str, python: str) -> bool:
    return bool(parse_wheel_filename(file_name)[3] & supported_tags(python))


def with_identity(metadata: str, name: str, version: str, requires: Sequence[str]) -> str:
    """A METADATA or PKG-INFO with those fields replaced. The email package would refold others."""
    head, _, description = metadata.partition("\n\n")
    fields = re.split(r"\n(?![ \t])", head.rstrip("\n"))  # an indented line continues a field
    kept = [f for f in fields if not re.match(r"(?i)(name|version|requires-dist):", f)]
    kept.sort(key=lambda field: not field.lower().startswith("metadata-version:"))
    lines = [kept[0], f"Name: {name}", f"Version: {version}", *kept[1:]]
    lines += [f"Requires-Dist: {text}" for text in requires]
    return "\n".join(lines) + f"\n\n{description}"


def is_library_name(name: str) -> bool:
    return re.search(r"\.so(\.\d+)*$", name) is not None


@dataclass(frozen=True)
class Wheel:
    """A wheel on disk. `files` and `libraries` are paths as installed in site-packages."""

    path: Path
    name: str
    version: str
    requires: tuple[str, ...]
    files: tuple[PurePosixPath, ...]
    libraries: tuple[PurePosixPath, ...]

    @classmethod
    def read(cls, path: Path) -> Self:
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if not name.endswith("/")]
            metadata_name = next(m for m in members if re.fullmatch(r"[^/]+-info/METADATA", m))
            metadata = email.parser.HeaderParser().parsestr(archive.read(metadata_name).decode())
            installed = {member: place for member in members if (place := _installed_as(member))}
            libraries = [
                place
                for member, place in installed.items()
                if is_library_name(member) and _starts_as_elf(archive, member)
            ]
        requires = tuple(metadata.get_all("Requires-Dist", []))
        files = tuple(installed.values())
        return cls(path, metadata["Name"], metadata["Version"], requires, files, tuple(libraries))

    @property
    def packages(self) -> list[PurePosixPath]:
        """The outermost folders that have an `__init__.py`."""
        folders = {file.parent for file in self.files if file.name == "__init__.py"}
        return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def _installed_as(member: str) -> PurePosixPath | None:
    top, *rest = PurePosixPath(member).parts
    if top.endswith(".data"):
        return PurePosixPath(*rest[1:]) if rest[0] in {"purelib", "platlib"} else None
    return None if top.endswith(".dist-info") else PurePosixPath(member)


def _starts_as_elf(archive: zipfile.ZipFile, member: str) -> bool:
    with archive.open(member) as file:
        return file.read(len(ELF_MAGIC)) == ELF_MAGIC
