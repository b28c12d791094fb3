"""A wheel, read once into the facts that the rules judge."""

import email.message
import email.parser
import functools
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.metadata import RawMetadata
from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from torchwheel.errors import UncheckedError
from torchwheel.variants import Platform, Variant
from torchwheel.variants.platforms import AUDITED, audited_for
from torchwheel.wheel.alternatives import Purpose, groups_of, releases_of
from torchwheel.wheel.archive import Member, UnreadableError, open_archive
from torchwheel.wheel.built import installed_path, is_library_name
from torchwheel.wheel.elf import Elf
from torchwheel.wheel.families import families_of, family_of_wheel


@dataclass(frozen=True, eq=False)
class Binary:
    """An ELF member for the wheel's platform. `path` is where it lands, from site-packages."""

    member: str
    path: PurePosixPath
    elf: Elf
    release: tuple[int, ...] = ()  # of torch, if its path reserves it for one

    def serves(self, release: Version) -> bool:
        return release.release[: len(self.release)] == self.release


@dataclass(frozen=True)
class Contents:
    """`name`, `version`, `build` and `tags` are the file name's, which the rest may contradict."""

    name: str
    version: Version
    build: str
    tags: frozenset[Tag]
    platform: Platform
    dist_info: str
    metadata: RawMetadata
    wheel: email.message.Message
    record: str | None
    build_info: dict[str, Any]
    requires: tuple[Requirement, ...]
    members: tuple[Member, ...]

    @functools.cached_property
    def binaries(self) -> list[Binary]:
        found = [
            (member.name, installed_path(member.name), member.elf)
            for member in self.members
            if member.elf and member.elf.machine == self.platform.elf_machine
        ]
        releases = releases_of(path for _, path, _ in found)
        return [Binary(name, path, elf, releases.get(path, ())) for name, path, elf in found]

    @functools.cached_property
    def libraries(self) -> list[Binary]:
        return [binary for binary in self.binaries if binary.elf.is_library]

    @functools.cached_property
    def alternatives(self) -> list[dict[Binary, Purpose]]:
        """The groups of libraries of which the package loads one."""
        by_path = {binary.path: binary for binary in self.libraries}

        def corrected(binary: Binary, purpose: Purpose) -> Purpose:
            """A ROCm build of `_ops_cuda.so` keeps that name."""
            variant = self.apparent_variant
            family = self.families.get(binary) or (variant and variant.accelerator.family)
            is_hips = purpose.family == "cuda" and family == "rocm"
            return replace(purpose, family="rocm") if is_hips else purpose

        return [
            {by_path[path]: corrected(by_path[path], it) for path, it in group.items()}
            for group in groups_of(by_path)
        ]

    @functools.cached_property
    def families(self) -> dict[Binary, str]:
        """The accelerator of each library that is for one."""
        found = families_of({binary.path: binary.elf for binary in self.libraries})
        return {binary: found[binary.path] for binary in self.libraries if binary.path in found}

    @functools.cached_property
    def apparent_variant(self) -> Variant | None:
        """Its `variant`, or else the accelerator that its libraries give away."""
        if self.variant:
            return self.variant
        elves = {binary.path: binary.elf for binary in self.libraries}
        family = family_of_wheel(elves, groups_of(elves))
        return Variant(family) if family else None

    @property
    def variant(self) -> Variant | None:
        target = self.build_info.get("target")
        labelled = Variant.of_wheel(self.name, self.version.local or "")
        return Variant(str(target)) if target else labelled

    @property
    def is_parent(self) -> bool:
        """A build gives its record to only one wheel for any platform: the parent package's."""
        return bool(self.build_info) and all(tag.platform == "any" for tag in self.tags)


def read_contents(path: Path, preferred: Platform | None = None) -> Contents:
    """For the platform that its tags name, or for `preferred` if that is one of several.

    Raises UnreadableError, or UncheckedError for a platform that the audit does not know.
    """
    with open_archive(path) as archive:
        name, version, build, tags = _parse_name(path.name)
        platforms = _platforms(tags, preferred)
        dist_info, metadata = archive.dist_info, archive.metadata()
        contents = Contents(
            name,
            version,
            build,
            tags,
            platforms[0],
            dist_info,
            metadata,
            wheel=email.parser.BytesHeaderParser().parsebytes(archive.info_file("WHEEL")),
            record=archive.text(f"{dist_info}/RECORD"),
            build_info=archive.build_info(),
            requires=_requirements(metadata, f"{dist_info}/METADATA"),
            members=tuple(archive.read(archive.entries)),
        )
    for member in contents.members:
        if is_library_name(member.name) and not member.elf and not _is_text(member.head):
            problem = f"{member.name} is damaged: it does not begin as an ELF file does"
            raise UnreadableError(problem, member.name)
    # A wheel that is tagged for any platform is for that of its libraries.
    readings = (replace(contents, platform=platform) for platform in platforms)
    return next((it for it in readings if it.libraries), contents)


def _parse_name(file_name: str) -> tuple[str, Version, str, frozenset[Tag]]:
    try:
        name, version, build, tags = parse_wheel_filename(file_name)
    except (InvalidWheelFilename, ValueError):
        fix = "name it as its builder did: NAME-VERSION-PYTHON-ABI-PLATFORM.whl"
        raise UnreadableError("that is not the name of a wheel", fix=fix) from None
    return name, version, "".join(map(str, build)), tags


def _platforms(tags: frozenset[Tag], preferred: Platform | None) -> list[Platform]:
    if not (platforms := audited_for(tags)):
        named = ", ".join(sorted({tag.platform for tag in tags}))
        known = ", ".join(platform.in_words for platform in AUDITED)
        raise UncheckedError(
            f"it is for {named}, and the audit knows only {known}; Linux has to have glibc",
            fix="check it by importing it on that platform",
        )
    return [it for it in platforms if preferred and it.name == preferred.name] or platforms


def _requirements(metadata: RawMetadata, member: str) -> tuple[Requirement, ...]:
    try:
        texts = metadata.get("requires_dist", [])
        return tuple(Requirement(" ".join(text.split())) for text in texts)
    except (InvalidRequirement, RecursionError) as error:
        problem = f"{member} has a Requires-Dist that installers refuse: {error}"
        raise UnreadableError(problem, member, fix="correct it, and build again") from None


def _is_text(head: bytes) -> bool:
    """Such as a linker script. Whether it will do is for a rule to say."""
    return head.isascii() and b"\0" not in head
