"""A wheel or sdist of a release, read once into the facts that the rules judge."""

import configparser
import contextlib
import functools
import glob
import re
import tarfile
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.plan import WheelRole
from torchwheel.wheel.archive import open_archive
from torchwheel.wheel.built import build_tag_of, tag_of
from torchwheel.wheel.bundle import Bundle

_ATTESTATION = re.compile(r"\.\w+\.attestation$")  # after the name of the file that it is for
_SYSTEM_VERSION = re.compile(r"(linux|macosx)(_\d+_\d+|\d+)")


class Member(NamedTuple):
    """A tar is compressed as a whole, so there `packed` is the same as `size`."""

    name: str
    size: int
    packed: int


_Contents = tuple[tuple[Member, ...], bytes, tuple[str, ...]]  # then the metadata and the scripts


@dataclass(frozen=True)
class File:
    """`unparsed` names the fields of the metadata that are unknown or malformed."""

    path: Path
    part: WheelRole
    destination: str
    size: int
    members: tuple[Member, ...]
    metadata: RawMetadata
    unparsed: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: Path, part: WheelRole, destination: str) -> Self:
        members, text, scripts = (_read_wheel if path.suffix == ".whl" else _read_sdist)(path)
        metadata, unparsed = parse_email(text)
        size = path.stat().st_size
        return cls(path, part, destination, size, members, metadata, (*unparsed,), scripts)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def is_wheel(self) -> bool:
        return self.path.suffix == ".whl"

    @functools.cached_property
    def bundle(self) -> Bundle | None:
        if not self.is_wheel:
            return None
        with open_archive(self.path) as archive:
            return Bundle.of(archive.build_info())

    @property
    def attestations(self) -> list[Path]:
        names = self.path.parent.glob(f"{glob.escape(self.name)}.*")
        return sorted(path for path in names if _ATTESTATION.sub("", path.name) == self.name)

    @property
    def build_tag(self) -> str:
        return build_tag_of(self.name)

    @property
    def pythons(self) -> str:
        """The interpreter and ABI in a wheel's name."""
        return pythons_of(self.name)

    @property
    def project(self) -> str:
        return canonicalize_name(self.metadata["name"])

    @property
    def version(self) -> Version:
        return Version(self.metadata["version"])

    @property
    def requires(self) -> list[Requirement]:
        """Those that can be parsed. The rule on metadata reports the others."""
        requirements = []
        for text in self.metadata.get("requires_dist", []):
            with contextlib.suppress(InvalidRequirement):
                requirements.append(Requirement(text))
        return requirements


def pythons_of(wheel_name: str) -> str:
    return tag_of(wheel_name).rpartition("-")[0]


def machines_of(wheel_name: str) -> frozenset[str]:
    """Its platforms, less the version of the system: `linux_aarch64`, `macosx_arm64` or `any`."""
    platforms = wheel_name.removesuffix(".whl").rpartition("-")[2].split(".")
    return frozenset(_SYSTEM_VERSION.sub(r"\1", it).removeprefix("many") for it in platforms)


def needs_in(metadata: RawMetadata) -> set[str]:
    """What an installer resolves by, spelled one way."""
    needs = {f"the extra {canonicalize_name(it)}" for it in metadata.get("provides_extra", [])}
    if python := metadata.get("requires_python"):
        needs.add(f"Python {','.join(sorted(python.replace(' ', '').split(',')))}")
    for text in metadata.get("requires_dist", []):
        with contextlib.suppress(InvalidRequirement):  # the rule on metadata reports it
            requirement = Requirement(text)
            requirement.name = canonicalize_name(requirement.name)
            needs.add(str(requirement))
    return needs


def strays(dist: Path, expected: Container[str]) -> list[str]:
    """What else is in `dist/`. Like `dist/*`, it passes over the likes of `.gitignore`."""
    names = (path.name for path in dist.glob("[!.]*"))
    return sorted(name for name in names if _ATTESTATION.sub("", name) not in expected)


def _read_wheel(path: Path) -> _Contents:
    with open_archive(path) as archive:
        members = tuple(Member(e.filename, e.file_size, e.compress_size) for e in archive.entries)
        entry_points = configparser.RawConfigParser(delimiters="=", strict=False)
        text = archive.data(f"{archive.dist_info}/entry_points.txt") or b""
        with contextlib.suppress(configparser.Error):  # installing the wheel has shown that
            entry_points.read_string(text.decode(errors="replace"))
        groups = {"console_scripts", "gui_scripts"}.intersection(entry_points)
        scripts = tuple(sorted(name for group in groups for name in entry_points[group]))
        return members, archive.info_file("METADATA"), scripts


def _read_sdist(path: Path) -> _Contents:
    """Members are named from inside the top folder."""
    with tarfile.open(path) as archive:
        entries = {entry.name.partition("/")[2]: entry for entry in archive if entry.isfile()}
        metadata = archive.extractfile(entries["PKG-INFO"])
        assert metadata
        members = tuple(Member(name, e.size, e.size) for name, e in entries.items())
        return members, metadata.read(), ()
