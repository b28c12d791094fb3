"""Which operators have gone since the last release.

That is the newest earlier version on the index, or else the newest that passed in this checkout,
for the same platform: one may well lack another's kernels.
Its record lists its operators. Without the record, the schemas are read out of its published wheel.
That wheel is never run: until a first upload, a name on an index can be anybody's.
"""

import itertools
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version
from pypi_simple import DistributionPackage

from torchwheel.build.records import Record
from torchwheel.errors import UncheckedError
from torchwheel.findings import Finding, Severity
from torchwheel.plan import Operators
from torchwheel.release.files import machines_of
from torchwheel.release.published import Published
from torchwheel.release.remote import Index
from torchwheel.system import storage
from torchwheel.variants import TorchBuild
from torchwheel.wheel.archive import UnreadableError, open_archive
from torchwheel.wheel.built import is_library_name, tag_of
from torchwheel.wording import abridged, counted

_SUBJECT = "operators gone since the last release"
_SCHEMA = re.compile(rb"\0\s*(?:\w+::)?(\w+(?:\.\w+)?)\([ -~\s]*?\)\s*->\s*[A-Za-z(][ -~\s]*(?=\0)")
_LONGEST_SCHEMA, _CHUNK = 1 << 14, 1 << 24
_SHOWN = 20


@dataclass(frozen=True)
class LastRelease:
    """`published` is what `index` lists, if it has answered."""

    workspace: storage.Workspace
    index: Index | None
    published: Published | None
    _read: dict[str, set[str]] = field(default_factory=dict)

    def compare(self, record: Record) -> tuple[Record, list[Finding]]:
        """The record as it is to be shown, with whatever could not be compared."""
        if record.role != "extension":
            return record, []
        gaps: defaultdict[str, list[str]] = defaultdict(list)
        found: defaultdict[Finding, list[str]] = defaultdict(list)
        for build in record.builds:
            shown, findings = self._compare_build(replace(build, not_checked=()))
            for gap in shown.not_checked:
                gaps[gap].append(build.torch)
            for finding in findings:
                found[finding].append(build.torch)
        if gaps:
            texts = (_on(record, torches) + gap for gap, torches in gaps.items())
            record = replace(record, not_checked=[*record.not_checked, *texts])
        return record, [replace(it, message=_on(record, found[it]) + it.message) for it in found]

    def _compare_build(self, record: Record) -> tuple[Record, list[Finding]]:
        wheel, passed = self._published_before(record), self._passed_before(record)
        version = _public(wheel.version or "0") if wheel else max(passed, default=None)
        if version is None:  # only an index can tell that this is the first release
            is_first = self.published and _project(record) in self.published.projects
            reason = "no index is asked, and no earlier release has passed in this checkout"
            return record if is_first or not record.operators else _lacking(record, reason), []
        before = passed.get(version)
        if record.operators is None:
            return _lacking(
                record, "this wheel's operators are not known"
            ) if before else record, []
        if before is not None:
            return record, [*_finding(record, version, _lost(before, record.operators))]
        if not wheel:
            return _lacking(record, f"the record of {version} does not list them"), []
        return self._compare_schemas(record, version, wheel)

    def _compare_schemas(
        self, record: Record, version: Version, wheel: DistributionPackage
    ) -> tuple[Record, list[Finding]]:
        registered = {name.partition("::")[2] for name in record.operators or ()}
        try:
            if gone := self._schemas_of(wheel) - registered:
                gone -= _schemas_in(self.workspace.dist / record.file)  # text, but no operator
        except (UncheckedError, UnreadableError) as error:
            return _lacking(record, f"{wheel.filename}: {error.problem}"), []
        reason = f"the record of {version} is not here, so only the schemas in its libraries count"
        return _lacking(record, reason), [*_finding(record, version, sorted(gone))]

    def remember(self, records: Iterable[Record]) -> None:
        """For a release that has passed."""
        for record in (record for record in records if record.role == "extension"):
            record.save(self._folder / f"{record.file}.json")

    @property
    def _folder(self) -> Path:
        return self.workspace.record("release").with_name("released")

    def _passed_before(self, record: Record) -> dict[Version, Operators | None]:
        """Of several builds of one version, that for the same torch is the one to go by."""
        records = filter(None, map(Record.load, sorted(self._folder.glob("*.json"))))
        stored = (build for it in records for build in it.builds)
        return {
            _public(it.version): it.operators
            for it in sorted(stored, key=lambda it: it.torch == record.torch)
            if (_project(it), it.target) == (_project(record), record.target)
            and _family(it) == _family(record)
            and _share_a_platform(it.file, record.file)
            and _public(it.version) < _public(record.version)
        }

    def _published_before(self, record: Record) -> DistributionPackage | None:
        """In a local version, the target comes before the torch, and before what git adds."""

        def target_of(version: Version) -> str:
            return re.split(r"\.(torch|g[0-9a-f]{7}|d\d{8})", version.local or "")[0]

        own, tag = Version(record.version), tag_of(record.file)
        listed = self.published.wheels_of(_project(record)) if self.published else ()
        earlier = [
            (version, tag_of(package.filename) == tag, package)
            for version, package in listed
            if _public(str(version)) < _public(record.version)
            and target_of(version) == target_of(own)
            and _share_a_platform(package.filename, record.file)
        ]
        return max(earlier, key=lambda it: it[:2])[2] if earlier else None

    def _schemas_of(self, wheel: DistributionPackage) -> set[str]:
        assert self.index
        if wheel.filename not in self._read:
            with storage.scratch_in(self.workspace.folder) as folder:
                self.index.download(wheel, folder / "last.whl")
                self._read[wheel.filename] = _schemas_in(folder / "last.whl")
        return self._read[wheel.filename]


def _schemas_in(wheel: Path) -> set[str]:
    """The operators' names, less the namespace, which the text of a schema leaves out."""
    names: set[str] = set()
    with open_archive(wheel) as archive, zipfile.ZipFile(wheel) as members:
        for entry in (it for it in archive.entries if is_library_name(it.filename)):
            try:
                with members.open(entry) as library:
                    data = b""
                    while chunk := library.read(_CHUNK):
                        data = data[-_LONGEST_SCHEMA:] + chunk
                        names.update(map(bytes.decode, _SCHEMA.findall(data)))
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
                raise UnreadableError(f"{entry.filename} is damaged: {error}") from None
    return names


def lacking_elsewhere(records: Iterable[Record]) -> Iterator[Finding]:
    """A kernel behind `#ifdef __x86_64__` leaves the other platform's wheel silently short."""
    wheels: dict[tuple[str, str, str], dict[frozenset[str], Record]] = {}
    builds = (build for record in records if record.role == "extension" for build in record.builds)
    for it in (it for it in builds if it.operators is not None):
        wheels.setdefault((_project(it), it.target, it.torch), {}).setdefault(
            machines_of(it.file), it
        )
    for by_platform in wheels.values():
        for one, other in itertools.permutations(by_platform.values(), 2):
            if lost := _lost(other.operators or {}, one.operators or {}):
                count = counted(len(lost), "operator")
                message = f"it lacks {count} of {other.file}: {abridged(lost, _SHOWN)}"
                message = _on(one, [one.torch]) + message
                fix = (
                    "if that is meant, tell its users: one version means the same to them anywhere"
                )
                yield Finding("operator-missing", one.file, message, fix, Severity.WARNING)


def _lost(before: Operators, now: Operators) -> list[str]:
    lost = []
    for name, devices in before.items():
        if name not in now:
            lost.append(name)
        elif "any" not in now[name] and (gone := sorted({*devices} - {*now[name]})):
            lost.append(f"{name} on {' and '.join(gone)}")
    return lost


def _finding(record: Record, version: Version, gone: list[str]) -> Iterator[Finding]:
    if gone:
        message = (
            f"it lacks {counted(len(gone), 'operator')} of {version}: {abridged(gone, _SHOWN)}"
        )
        fix = "if that is meant, say so in the release notes: saved programs call operators by name"
        yield Finding("operator-gone", record.file, message, fix, Severity.WARNING)


def _on(record: Record, torches: Sequence[str]) -> str:
    """How a sentence begins that is true of only some releases of a bundle."""
    return f"on torch {', '.join(torches)}: " if len(torches) < len(record.bundle) else ""


def _family(record: Record) -> str:
    return TorchBuild.parse(record.torch).variant.accelerator.family


def _lacking(record: Record, reason: str) -> Record:
    return replace(record, not_checked=[*record.not_checked, f"{_SUBJECT} ({reason})"])


def _share_a_platform(*wheels: str) -> bool:
    one, other = map(machines_of, wheels)
    return bool(one & other) or "any" in one | other


def _project(record: Record) -> str:
    return canonicalize_name(record.distribution)


def _public(version: str) -> Version:
    return Version(Version(version).public)
