"""A wheel, read once into the facts that the rules judge."""

import email.message
import email.parser
import functools
from collections.abc import Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.metadata import RawMetadata
from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from torchwheel.errors import UncheckedError
from torchwheel.variants import Platform, TorchBuild, Variant
from torchwheel.variants.platforms import AUDITED, System, audited_for
from torchwheel.wheel.alternatives import Purpose, groups_of, releases_of
from torchwheel.wheel.archive import BUILD_INFO, Archive, Member, UnreadableError, open_archive
from torchwheel.wheel.built import installed_name, installed_path
from torchwheel.wheel.bundle import Bundle, NewerFormatError
from torchwheel.wheel.elf import Elf, elf_header
from torchwheel.wheel.families import families_of, family_of_wheel
from torchwheel.wheel.headers import FORMATS, HEAD, is_named_for, read_header
from torchwheel.wheel.native import Native


@dataclass(frozen=True, eq=False)
class Binary:
    """A compiled member for the wheel's platform. `path` is where its package looks for it."""

    member: str
    path: PurePosixPath
    stored: PurePosixPath  # where the loader finds it, which differs for a build in a bundle
    native: Native
    release: tuple[int, ...] = ()  # of torch, if its path reserves it for one

    @property
    def elf(self) -> Elf:
        """Only for what is asked on Linux alone."""
        assert isinstance(self.native, Elf)
        return self.native

    @property
    def loaded_as(self) -> str:
        """The name by which, once it is loaded, it serves others that need it. It may have none."""
        is_dll = self.native.system is System.WINDOWS
        return self.path.name.lower() if is_dll else self.native.soname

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
    bundle: Bundle | None = None
    moved: Mapping[str, str] = field(default_factory=dict)  # of a build: its layers' places

    def for_torch(self, torch: TorchBuild) -> "Contents":
        """One build of a bundle, as if it were a wheel of its own."""
        assert self.bundle
        stored = {it.name: installed_path(it.name) for it in self.members}
        places = {file: place for place, file in self.bundle.view(torch, stored.values()).items()}
        own = {name: places[file] for name, file in stored.items() if file in places}
        record = {"target": str(torch.variant), **self.bundle.builds[torch].record}
        others = [it for it in self.requires if canonicalize_name(it.name) != "torch"]
        return replace(
            self,
            build_info=self.build_info | record,
            requires=(Requirement(f"torch=={torch.release}"), *others),
            members=tuple(it for it in self.members if it.name in own),
            bundle=None,
            moved={name: str(place) for name, place in own.items() if place != stored[name]},
        )

    def place_of(self, member: str) -> str:
        """Where the package looks for it, from site-packages."""
        return self.moved.get(member) or installed_name(member)

    def member_at(self, place: PurePosixPath) -> str:
        """The file to name in a finding: in a bundle, that place may hold only a stand-in."""
        return next((name for name, its in self.moved.items() if its == str(place)), str(place))

    @functools.cached_property
    def binaries(self) -> list[Binary]:
        found = [
            (member.name, PurePosixPath(self.place_of(member.name)), member.native)
            for member in self.members
            if member.native and member.native.is_for(self.platform)
        ]
        releases = releases_of(path for _, path, _ in found)
        return [
            Binary(name, path, installed_path(name), it, releases.get(path, ()))
            for name, path, it in found
        ]

    @functools.cached_property
    def libraries(self) -> list[Binary]:
        return [binary for binary in self.binaries if binary.native.is_library]

    @functools.cached_property
    def foreign(self) -> dict[str, Native]:
        """The members that are libraries for another system or processor."""
        return {
            it.name: it.native
            for it in self.members
            if it.native and not it.native.is_for(self.platform) and _has_library_name(it.name)
        }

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
        found = families_of({binary.path: binary.native for binary in self.libraries})
        return {binary: found[binary.path] for binary in self.libraries if binary.path in found}

    @functools.cached_property
    def apparent_variant(self) -> Variant | None:
        """Its `variant`, or else the accelerator that its libraries give away."""
        if self.variant:
            return self.variant
        natives = {binary.path: binary.native for binary in self.libraries}
        family = family_of_wheel(natives, groups_of(natives))
        return Variant(family) if family else None

    @property
    def variant(self) -> Variant | None:
        if self.bundle:
            first, *others = {torch.variant for torch in self.bundle.builds}
            return None if others else first
        target = self.build_info.get("target")
        labelled = Variant.of_wheel(self.name, self.version.local or "")
        return Variant(str(target)) if target else labelled

    @property
    def is_parent(self) -> bool:
        """A build gives its record to only one wheel for any platform: the parent package's."""
        return bool(self.build_info) and all(tag.platform == "any" for tag in self.tags)


def read_contents(path: Path, preferred: Platform | None = None) -> Contents:
    """For the platform that its tags name, or for `preferred` if that is one of several.

    Raises UnreadableError, or UncheckedError for a platform or a bundle that it does not know.
    """
    with open_archive(path) as archive:
        name, version, build, tags = _parse_name(path.name)
        platform = _of_its_libraries(archive, _platforms(tags, preferred), tags)
        dist_info, metadata, noted = archive.dist_info, archive.metadata(), archive.build_info()
        contents = Contents(
            name,
            version,
            build,
            tags,
            platform,
            dist_info,
            metadata,
            wheel=email.parser.BytesHeaderParser().parsebytes(archive.info_file("WHEEL")),
            record=archive.text(f"{dist_info}/RECORD"),
            build_info=noted,
            requires=_requirements(metadata, f"{dist_info}/METADATA"),
            members=tuple(archive.read_for(platform, archive.entries)),
            bundle=_bundle(noted, f"{dist_info}/{BUILD_INFO}"),
        )
    stand_ins = {*map(str, contents.bundle.stand_ins)} if contents.bundle else ()
    for member in (it for it in contents.members if it.name not in stand_ins):
        if is_named_for(platform.system, member.name) and (fault := _fault(member, platform)):
            raise UnreadableError(f"{member.name} is damaged: {fault}", member.name)
    return contents


def _bundle(build_info: Mapping[str, Any], member: str) -> Bundle | None:
    try:
        bundle = Bundle.of(build_info)
    except NewerFormatError as error:
        raise UncheckedError(str(error), fix="upgrade torchwheel") from None
    except ValueError as error:
        raise UnreadableError(f"{member} is damaged: {error}", member) from None
    if bundle and (fault := _fault_of_bundle(bundle)):
        raise UnreadableError(f"{member} is damaged: its bundle {fault}", member)
    return bundle


def _fault_of_bundle(bundle: Bundle) -> str | None:
    if not bundle.builds:
        return "lists no build"
    if odd := [it for it in bundle.builds if not it.variant.is_supported]:
        return f"gives torch {odd[0].release} the variant {odd[0].variant.name!r}"
    if len({it.release for it in bundle.builds}) < len(bundle.builds):
        return "lists a release twice"
    return None


def _has_library_name(member: str) -> bool:
    return any(is_named_for(system, member) for system in System)


def _fault(member: Member, platform: Platform) -> str | None:
    """Of a member with a library's name. That it is another platform's is for a rule to say."""
    if not (native := member.native):
        is_text = _is_text(member.head) and not member.head.startswith(b"MZ")
        return None if is_text else f"it does not begin as {FORMATS[platform.system]} file does"
    is_debugging = member.elf or ".dSYM/" in member.name  # such a file has its library's name
    if native.is_for(platform) and not native.is_library and not is_debugging:
        return "its header says that it is no library"
    return None


def _of_its_libraries(
    archive: Archive, platforms: list[Platform], tags: AbstractSet[Tag]
) -> Platform:
    """For a wheel that is tagged for any platform, the first that it has a library for."""
    if len(platforms) == 1 or all(tag.platform != "any" for tag in tags):
        return platforms[0]
    libraries = filter(_has_library_name, (it.filename for it in archive.entries))
    heads = (archive.head(name, HEAD) for name in libraries)
    natives = [*filter(None, (read_header(head) or elf_header(head) for head in heads))]
    return next((it for it in platforms if any(n.is_for(it) for n in natives)), platforms[0])


def _parse_name(file_name: str) -> tuple[str, Version, str, frozenset[Tag]]:
    try:
        name, version, build, tags = parse_wheel_filename(file_name)
    except (InvalidWheelFilename, ValueError):
        fix = "give it back its original name: NAME-VERSION-PYTHON-ABI-PLATFORM.whl"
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
