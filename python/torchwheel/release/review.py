"""Complete a release with its sdists, and hold the whole to every rule."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.build.matrix import Matrix
from torchwheel.build.overlap import overlaps
from torchwheel.build.records import Record, record_of
from torchwheel.build.result import Result
from torchwheel.errors import ExitStatus, TorchwheelError, UncheckedError
from torchwheel.findings import Finding, Severity, status_of
from torchwheel.plan import Cell, WheelRole
from torchwheel.plan.jobs import sdist_rank
from torchwheel.release import emulated, platforms, pypi, rules, verdict
from torchwheel.release.files import File, strays
from torchwheel.release.operators import LastRelease, lacking_elsewhere
from torchwheel.release.published import Published, parent_pins
from torchwheel.release.remote import Index
from torchwheel.release.required import checks_are_in
from torchwheel.system.storage import Workspace


class _Origin(NamedTuple):
    """What a file is, and a cell that it comes from: of a bundle, that of the newest torch."""

    record: Record
    part: WheelRole
    cell: Cell


@dataclass(frozen=True)
class Review:
    """The files of a release, and what stands against it."""

    records: tuple[Record, ...]
    findings: tuple[Finding, ...]

    @property
    def status(self) -> ExitStatus:
        return status_of(self.findings)


def review_release(
    matrix: Matrix, results: Sequence[Result], index: Index | None, *, is_partial: bool = False
) -> Review:
    """Stores the verdict if it passes. `index` lists what is published, if anything does."""
    if failed := [cell.id for it in results if it.error and not it.records for cell in it.cells]:
        message = f"there is no wheel for {', '.join(failed)}"
        return Review((), (Finding("missing-cell", None, message, "fix the builds that failed"),))
    workspace, wheels = matrix.workspace, _wheels_of(results)
    files = _read(workspace, wheels)
    published, findings = _fetch_published(index, files)
    # Such a release joins one that may be out, whose other files are no concern of its own.
    is_addition = is_partial or any(file.build_tag for file in files)
    sdists, failures = _make_sdists(matrix, wheels, published if is_addition else None)
    origins, files = wheels | sdists, files + _read(workspace, sdists)
    findings += failures
    # An sdist that failed has no place in the set, and its older namesake would be called a stray.
    if not failures and not is_addition:
        findings += rules.no_strays(strays(workspace.dist, origins))
    if published and is_addition:
        superfluous = list(published.superfluous(files))
        files = [file for file in files if file.name not in {it.file for it in superfluous}]
        findings += superfluous

    records, last = [], LastRelease(workspace, index, published)
    for file in files:
        if record := record_of(workspace, file.name):
            record, gone = last.compare(record)
            records.append(record)
            findings += gone
            findings += rules.true_version(file.path)
        else:
            message = "no build record shows that this very file was checked"
            findings.append(Finding("no-record", file.name, message, "run the release again"))
        findings += _judge_file(file, origins[file.name].cell)
    findings += _judge_together(files, records, published)
    findings += overlaps(workspace.dist, records)
    if any(it.cell.target.platforms or it.cell.parts for it in wheels.values()):
        findings += [*platforms.same_requirements(files), *lacking_elsewhere(records)]
        findings += platforms.shared_parent(_with_their_parents(results, files))
        if published and index:
            findings += platforms.same_as_published(files, published, index)

    if status_of(findings) is ExitStatus.OK:
        matrix.stop_if_cancelled()
        hashes = [record.sha256 for record in records]
        only_emulated = {record.file: emulated.ids(record) for record in records}
        verdict.grant(workspace, files, hashes, is_addition=is_addition, emulated=only_emulated)
        last.remember(records)
    return Review(tuple(records), tuple(findings))


def _judge_file(file: File, cell: Cell) -> Iterator[Finding]:
    yield from rules.valid_metadata(file)
    yield from rules.small_enough(file, cell)
    yield from pypi.acceptable(file)
    yield from platforms.torch_from_pypi(file, cell)


def _judge_together(
    files: Sequence[File], records: Sequence[Record], published: Published | None
) -> Iterator[Finding]:
    yield from rules.one_version(files)
    yield from rules.one_revision(records)
    yield from checks_are_in(records)
    if published:
        yield from published.judge(files)
    yield from parent_pins(files, published)


def _wheels_of(results: Sequence[Result]) -> dict[str, _Origin]:
    wheels: dict[str, _Origin] = {}
    for result in sorted(results, key=lambda it: sdist_rank(it.cells[0])):
        for record in result.records:
            part: WheelRole = "parent" if record.role == "parent" else "extension"
            wheels.setdefault(record.file, _Origin(record, part, result.cells[0].bundled[-1]))
    return wheels


def _with_their_parents(
    results: Sequence[Result], files: Sequence[File]
) -> list[tuple[Record, File]]:
    by_name = {file.name: file for file in files}
    pairs = ((it.records[0], parent.file) for it in results for parent in it.records[1:])
    return [(extension, by_name[name]) for extension, name in pairs if name in by_name]


def _read(workspace: Workspace, origins: Mapping[str, _Origin]) -> list[File]:
    return [
        File.read(workspace.dist / name, origin.part, origin.cell.target.destination)
        for name, origin in origins.items()
    ]


def _fetch_published(
    index: Index | None, files: Sequence[File]
) -> tuple[Published | None, list[Finding]]:
    try:
        return Published.fetch(index, files) if index else None, []
    except UncheckedError as error:
        return None, [_finding("index", error)]


def _make_sdists(
    matrix: Matrix, wheels: Mapping[str, _Origin], out_already: Published | None
) -> tuple[dict[str, _Origin], list[Finding]]:
    """One for each name, made by the first cell that has that name and wants one."""
    firsts: dict[str, _Origin] = {}
    for origin in wheels.values():
        if origin.cell.target.sdist:
            firsts.setdefault(canonicalize_name(origin.record.distribution), origin)
    sdists, findings = {}, []
    for project, (wheel, part, cell) in firsts.items():
        if out_already and out_already.has_sdist(project, Version(wheel.version)):
            continue
        work_name = f"sdist-{wheel.distribution}"
        try:
            record = matrix.sdist(cell, wheel, work_name)
            sdists[record.file] = _Origin(record, part, cell)
        except TorchwheelError as error:
            log = f"log: {os.path.relpath(matrix.workspace.log(work_name))}"
            findings.append(_finding("sdist", error, f"{wheel.distribution}: ", log))
    return sdists, findings


def _finding(rule: str, error: TorchwheelError, subject: str = "", *more: str) -> Finding:
    problem = ": ".join(filter(None, (subject + error.problem, error.cause)))
    severity = Severity.UNCHECKED if isinstance(error, UncheckedError) else Severity.ERROR
    return Finding(rule, None, problem, error.fix, severity, (*error.evidence.splitlines(), *more))
