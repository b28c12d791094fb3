"""A release against what its index holds already."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pypi_simple import DistributionPackage

from torchwheel.findings import Finding, Severity
from torchwheel.release.files import File, machines_of, pythons_of
from torchwheel.release.remote import Index
from torchwheel.wheel.built import build_number_of

_OPEN_FOR = timedelta(days=14)
_DIGESTS = ("sha256", "sha512", "sha384", "sha1", "md5")
_NEW_VERSION = "give the release a new version"


@dataclass(frozen=True)
class Published:
    """The files that an index has of a release's projects."""

    projects: Mapping[str, Sequence[DistributionPackage]]
    is_pypi: bool

    @classmethod
    def fetch(cls, index: Index, files: Sequence[File]) -> Self:
        """Raises UncheckedError."""
        names = sorted(
            {f.project for f in files if f.destination == "pypi" or not index.stands_for_pypi}
        )
        return cls({name: index.files_of(name) for name in names}, index.stands_for_pypi)

    def namesake(self, file: File) -> DistributionPackage | None:
        packages = self.projects.get(file.project, ())
        return next((p for p in packages if p.filename == file.name), None)

    def is_new(self, project: str) -> bool:
        return not self.projects.get(project)

    def has_sdist(self, project: str, version: Version) -> bool:
        sdists = (p for p in self.projects.get(project, ()) if p.package_type == "sdist")
        return Version(version.public) in map(_version, sdists)

    def wheels_of(self, project: str) -> Iterator[tuple[Version, DistributionPackage]]:
        for package in self.projects.get(project, ()):
            is_offered = package.package_type == "wheel" and not package.is_yanked
            if is_offered and (version := _version(package)):
                yield version, package

    def for_another_platform(self, file: File) -> DistributionPackage | None:
        """A wheel of its version: for the same Pythons if there is one, and the last rebuild."""
        own = machines_of(file.name)
        wheels = (it for version, it in self.wheels_of(file.project) if version == file.version)
        return max(
            (it for it in wheels if machines_of(it.filename) != own),
            key=lambda it: (pythons_of(it.filename) == file.pythons, build_number_of(it.filename)),
            default=None,
        )

    def superfluous(self, files: Sequence[File]) -> Iterator[Finding]:
        """In an addition to a release: what was only rebuilt along the way, and is out already."""
        is_numbered = any(file.build_tag for file in files)
        for file in files:
            is_meant = file.build_tag if is_numbered else file.part == "extension"
            namesake = None if is_meant else self.namesake(file)
            if namesake and any(_same_bytes(file, namesake)):
                message = "it is left out, because the index has a file of that name"
                fix = "if users are to get this one, name its cell and give --build-tag"
                yield Finding("already-published", file.name, message, fix, Severity.WARNING)

    def judge(self, files: Sequence[File]) -> Iterator[Finding]:
        """If this finds nothing, a file that has a namesake is published already."""
        for file in files:
            if namesake := self.namesake(file):
                for finding in _same_bytes(file, namesake):
                    yield replace(finding, fix=self._how_to_add_a_platform(files) + finding.fix)
            elif file.destination == "pypi":
                yield from self._still_open(file)

    def _how_to_add_a_platform(self, files: Sequence[File]) -> str:
        """Setting `platforms` is a new commit, so the wheels that are out get other bytes."""
        wheels = [file for file in files if file.is_wheel and file.part == "extension"]
        taken = {it for file in wheels if self.namesake(file) for it in machines_of(file.name)}
        new = {it for file in wheels for it in machines_of(file.name)} - taken
        if not taken or len(new) != 1:
            return ""
        machine = new.pop().removeprefix("linux_")
        return f"to add only the {machine} wheels, run `torchwheel release '*-{machine}'`; else "

    def offers(self, requirement: Requirement) -> bool:
        packages = self.projects.get(canonicalize_name(requirement.name), ())
        versions = filter(None, (_version(p) for p in packages if not p.is_yanked))
        return any(requirement.specifier.contains(v, prereleases=True) for v in versions)

    def _still_open(self, file: File) -> Iterator[Finding]:
        earlier = [p for p in self.projects[file.project] if _version(p) == file.version]
        times = [p.upload_time for p in earlier if p.upload_time]
        release, days = f"{file.project} {file.version}", _OPEN_FOR.days
        if times and datetime.now(UTC) - min(times).astimezone(UTC) > _OPEN_FOR:
            message = (
                f"{release} was published on {min(times):%Y-%m-%d}, and PyPI takes no new file "
                f"for a release that is over {days} days old"
            )
            yield Finding("closed-release", file.name, message, _NEW_VERSION)
        elif earlier and not times and self.is_pypi:
            message = f"the index does not say whether {release} is over {days} days old"
            fix = f"ask PyPI itself with --check-url, or {_NEW_VERSION}"
            yield Finding("closed-release", file.name, message, fix, Severity.UNCHECKED)


def parent_pins(files: Sequence[File], published: Published | None) -> Iterator[Finding]:
    """What the parent requires of the extension must be in this release, or on the index."""
    versions: dict[str, set[Version]] = {}
    for file in files:
        if file.part == "extension":
            versions.setdefault(file.project, set()).add(file.version)
    for file, requirement in ((f, r) for f in files if f.part == "parent" for r in f.requires):
        here = sorted(versions.get(canonicalize_name(requirement.name), ()))
        if not here or any(requirement.specifier.contains(v, prereleases=True) for v in here):
            continue
        message = f"it requires {requirement}, but this release has {', '.join(map(str, here))}"
        fix = "correct the parent package's requirement"
        if published is None:
            fix += ", or name an index that has it with --check-url"
            yield Finding("parent-pin", file.name, message, fix, Severity.UNCHECKED)
        elif not published.offers(requirement):
            yield Finding("parent-pin", file.name, f"{message}, and the index has none either", fix)


def _same_bytes(file: File, theirs: DistributionPackage) -> Iterator[Finding]:
    algorithm = next((name for name in _DIGESTS if theirs.digests.get(name)), None)
    if algorithm is None:
        message = "the index has a file of that name, and gives no hash to compare"
        fix = f"have the index list hashes, or {_NEW_VERSION}"
        yield Finding("name-taken", file.name, message, fix, Severity.UNCHECKED)
        return
    with file.path.open("rb") as opened:
        ours = hashlib.file_digest(opened, algorithm).hexdigest()
    if ours != theirs.digests[algorithm].lower():
        message = "the index has a file of that name with other contents, and never replaces one"
        fix = _NEW_VERSION
        if file.is_wheel:
            fix += ", or replace one cell's wheel: `torchwheel release CELL --build-tag N`"
        yield Finding("name-taken", file.name, message, fix)


def _version(package: DistributionPackage) -> Version | None:
    try:
        return Version(package.version or "")
    except InvalidVersion:
        return None
