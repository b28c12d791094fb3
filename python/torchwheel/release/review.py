"""Complete a release with its sdists, and hold the whole to every rule."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from torchwheel.build.matrix import Matrix, Result
from torchwheel.build.records import Record, record_of
from torchwheel.errors import ExitStatus, TorchwheelError, UncheckedError
from torchwheel.findings import Finding, Severity, status_of
from torchwheel.plan import Cell, Part
from torchwheel.release import pypi, rules, verdict
from torchwheel.release.files import File, strays
from torchwheel.release.published import Published, parent_pins
from torchwheel.release.remote import Index

_Origins = dict[str, tuple[Part, Cell]]  # by name: what a file is, and a cell that it comes from


@dataclass(frozen=True)
class Review:
    """The files of a release, and what stands against it."""

    records: tuple[Record, ...]
    findings: tuple[Finding, ...]

    @property
    def status(self) -> ExitStatus:
        return status_of(self.findings)


def review_release(matrix: Matrix, results: Sequence[Result], index: Index | None) -> Review:
    """Stores the verdict if it passes. `index` lists what is published, if anything does."""
    if failed := [cell.id for result in results if result.error for cell in result.cells]:
        message = f"there is no wheel for {', '.join(failed)}"
        return Review((), (Finding("missing-cell", None, message, "mend the builds that failed"),))
    workspace = matrix.workspace
    origins, findings = _gather(results, matrix)
    # An sdist that failed has no place in the set, and its older namesake would be called a stray.
    if not findings:
        findings += rules.no_strays(strays(workspace.dist, origins))

    records, files = [], []
    for name, (part, cell) in origins.items():
        record = record_of(workspace, name)
        if not record:
            message = "there is no record of checks on these bytes"
            findings.append(Finding("no-record", name, message, "run the release again"))
            continue
        file = File.read(workspace.dist / name, part, cell.target.destination)
        records.append(record)
        files.append(file)
        findings += [*rules.valid_metadata(file), *rules.small_enough(file, cell)]
        findings += pypi.acceptable(file)
    findings += [*rules.one_version(files), *rules.one_revision(records), *_outside(files, index)]
    if status_of(findings) is ExitStatus.OK:
        verdict.grant(workspace, files, [record.sha256 for record in records])
    return Review(tuple(records), tuple(findings))


def _gather(results: Sequence[Result], matrix: Matrix) -> tuple[_Origins, list[Finding]]:
    """Every cell's wheels, and an sdist for each name, made by the first cell that has it."""
    origins: _Origins = {}
    firsts: dict[str, Record] = {}
    # Where one name goes to both, its sdist goes to PyPI.
    for result in sorted(results, key=lambda it: it.cells[0].target.destination != "pypi"):
        for wheel in result.records:
            part: Part = "parent" if wheel.role == "parent" else "extension"
            origins.setdefault(wheel.file, (part, result.cells[0]))
            firsts.setdefault(canonicalize_name(wheel.distribution), wheel)
    findings = []
    for wheel in firsts.values():
        (part, cell), work_name = origins[wheel.file], f"sdist-{wheel.distribution}"
        try:
            origins[matrix.sdist(cell, wheel, work_name).file] = part, cell
        except TorchwheelError as error:
            log = f"log: {os.path.relpath(matrix.workspace.log(work_name))}"
            findings.append(_finding("sdist", error, f"{wheel.distribution}: ", log))
    return origins, findings


def _outside(files: Sequence[File], index: Index | None) -> Iterator[Finding]:
    published = None
    if index:
        bound = [f for f in files if f.destination == "pypi" or not index.stands_for_pypi]
        try:
            published = Published.fetch(index, bound)
            yield from published.judge(bound)
        except UncheckedError as error:
            yield _finding("index", error)
    yield from parent_pins(files, published)


def _finding(rule: str, error: TorchwheelError, subject: str = "", *more: str) -> Finding:
    problem = ": ".join(filter(None, (subject + error.problem, error.cause)))
    severity = Severity.UNCHECKED if isinstance(error, UncheckedError) else Severity.ERROR
    return Finding(rule, None, problem, error.fix, severity, (*error.evidence.splitlines(), *more))
