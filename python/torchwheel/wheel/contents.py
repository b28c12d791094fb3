"""A wheel, read once into the facts that the rules judge."""

import email.message
import email.parser
import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from torchwheel.errors import UncheckedError
from torchwheel.wheel.archive import Archive, Member, UnreadableError, open_archive
from torchwheel.wheel.distribution import is_library_name
from torchwheel.wheel.elf import X86_64, Elf

PLATFORMS = r"any|(many)?linux(\d+|_\d+_\d+)?_x86_64"

_RELEASE_FOLDER = re.compile(r"torch[-_]?(\d{1,2})[._](\d{1,3})(?:[._](\d{1,2}))?")


@dataclass(frozen=True, eq=False)
class Binary:
    """An x86_64 ELF member. `path` is where it is installed, from site-packages."""

    member: str
    path: PurePosixPath
    elf: Elf

    @functools.cached_property
    def release(self) -> tuple[int, ...]:
        """The torch release that a folder such as `torch-2.10/` reserves it for, if any does."""
        for folder in self.path.parent.parts:
            if numbers := _RELEASE_FOLDER.fullmatch(folder):
                return tuple(int(number) for number in numbers.groups() if number)
        return ()

    def serves(self, release: Version) -> bool:
        return release.release[: len(self.release)] == self.release


@dataclass(frozen=True)
class Contents:
    """`name`, `version`, `build` and `tags` are the file name's, which the rest may contradict."""

    name: str
    version: Version
    build: str
    tags: frozenset[Tag]
    dist_info: str
    metadata: email.message.Message
    wheel: email.message.Message
    record: str | None
    provenance: dict[str, Any]
    requires: tuple[Requirement, ...]
    members: tuple[Member, ...]

    @functools.cached_property
    def binaries(self) -> list[Binary]:
        return [
            Binary(member.name, installed_path(member.name), member.elf)
            for member in self.members
            if member.elf and member.elf.machine == X86_64
        ]

    @functools.cached_property
    def libraries(self) -> list[Binary]:
        return [binary for binary in self.binaries if binary.elf.is_library]

    @property
    def is_parent(self) -> bool:
        """A build gives its record to only one wheel for any platform: the parent package's."""
        return bool(self.provenance) and all(tag.platform == "any" for tag in self.tags)


def read_contents(path: Path) -> Contents:
    """Raises UnreadableError, or UncheckedError for another platform's wheel."""
    with open_archive(path) as archive:
        name, version, build, tags = _parse_name(path.name)
        dist_info = _dist_info(archive)
        metadata = _headers(archive, f"{dist_info}/METADATA")
        contents = Contents(
            name,
            version,
            build,
            tags,
            dist_info,
            metadata,
            wheel=_headers(archive, f"{dist_info}/WHEEL"),
            record=archive.text(f"{dist_info}/RECORD"),
            provenance=_provenance(archive, f"{dist_info}/torchwheel.json"),
            requires=_requirements(metadata, f"{dist_info}/METADATA"),
            members=tuple(archive.read(archive.entries)),
        )
    for member in contents.members:
        if is_library_name(member.name) and not member.elf and not _is_text(member.head):
            problem = f"{member.name} is damaged: it does not begin as an ELF file does"
            raise UnreadableError(problem, member.name)
    return contents


def installed_path(member: str) -> PurePosixPath:
    return PurePosixPath(re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", member))


def _parse_name(file_name: str) -> tuple[str, Version, str, frozenset[Tag]]:
    try:
        name, version, build, tags = parse_wheel_filename(file_name)
    except (InvalidWheelFilename, ValueError):
        fix = "name it as its builder did: NAME-VERSION-PYTHON-ABI-PLATFORM.whl"
        raise UnreadableError("that is not the name of a wheel", fix=fix) from None
    platforms = sorted({tag.platform for tag in tags})
    if not any(re.fullmatch(PLATFORMS, platform) for platform in platforms):
        raise UncheckedError(
            f"it is for {', '.join(platforms)}, and the audit knows only glibc Linux on x86_64",
            fix="check it by importing it on that platform",
        )
    return name, version, "".join(map(str, build)), tags


def _dist_info(archive: Archive) -> str:
    tops = {entry.filename.partition("/")[0] for entry in archive.entries}
    folders = sorted(top for top in tops if top.endswith(".dist-info"))
    if len(folders) != 1:
        raise UnreadableError(f"it is not a wheel: it has {len(folders)} .dist-info folders")
    return folders[0]


def _headers(archive: Archive, member: str) -> email.message.Message:
    if (text := archive.text(member)) is None:
        raise UnreadableError(f"it is not a wheel: {member} is missing", member)
    return email.parser.HeaderParser().parsestr(text)


def _requirements(metadata: email.message.Message, member: str) -> tuple[Requirement, ...]:
    try:
        texts = metadata.get_all("Requires-Dist", [])
        return tuple(Requirement(" ".join(str(text).split())) for text in texts)
    except (InvalidRequirement, RecursionError) as error:
        problem = f"{member} has a Requires-Dist that installers refuse: {error}"
        raise UnreadableError(problem, member, fix="correct it, and build again") from None


def _provenance(archive: Archive, member: str) -> dict[str, Any]:
    try:
        record = json.loads(archive.text(member) or "{}")
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise UnreadableError(f"{member} is damaged: it is not a JSON object", member)
    return record


def _is_text(head: bytes) -> bool:
    """Such as a linker script. Whether it will do is for a rule to say."""
    return head.isascii() and b"\0" not in head
