"""Complete a release with its sdists, and hold the whole to every rule."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from torchwheel.build.matrix import Built, Matrix, Result
from torchwheel.build.records import Record, record_of
from torchwheel.errors import ExitStatus, TorchwheelError, UncheckedError
from torchwheel.findings import Finding, Severity, status_of
from torchwheel.plan.cells import Cell
from torchwheel.plan.graph import Part
from torchwheel.release import pypi, rules, verdict
from torchwheel.release.files import File, strays
from torchwheel.release.published import Published, parent_pins
from torchwheel.release.remote import Index


@dataclass(frozen=True)
class Review:
    """The files of a release, and what stands against it."""

    records: tuple[Record, ...]
    findings: tuple[Finding, ...]

    @property
    def status(self) -> ExitStatus:
        return status_of(self.findings)


@dataclass(frozen=True)
class _Item:
    """A file that belongs in the release, and a cell that it comes from."""

    name: str
    part: Part
    cell: Cell


def review_release(matrix: Matrix, results: Sequence[Result], index: Index | None) -> Review:
    """Stores the verdict if it passes. `index` lists what is published, if anything does."""
    if failed := [cell.id for it in results if not isinstance(it, Built) for cell in it.cells]:
        message = f"there is no wheel for {', '.join(failed)}"
        return Review((), (Finding("missing-cell", None, message, "mend the builds that failed"),))
    workspace = matrix.workspace
    items, findings = _gather([it for it in results if isinstance(it, Built)], matrix)
    # An sdist that failed has no place in the set, and its older namesake would be called a stray.
    if not findings:
        findings += rules.no_strays(strays(workspace.dist, {item.name for item in items}))

    records, files = [], []
    for item in items:
        path, record = workspace.dist / item.name, record_of(workspace, item.name)
        if not record:
            message = "there is no record of checks on these bytes"
            findings.append(Finding("no-record", item.name, message, "run the release again"))
            continue
        records.append(record)
        files.append(file := File.read(path, item.part, item.cell.target.destination))
        findings += rules.valid_metadata(file)
        findings += rules.small_enough(file, item.cell)
        findings += pypi.acceptable(file)
    findings += [*rules.one_version(files), *rules.one_revision(records), *_outside(files, index)]

    review = Review(tuple(records), tuple(findings))
    if review.status is ExitStatus.OK:
        entries = (
            verdict.Entry(record.file, record.sha256, file.part, file.destination)
            for record, file in zip(records, files, strict=True)
        )
        verdict.grant(workspace, entries)
    return review


def _gather(built: Sequence[Built], matrix: Matrix) -> tuple[list[_Item], list[Finding]]:
    """Every cell's wheels, and an sdist for each name, made by the first cell that has it."""
    items: dict[str, _Item] = {}
    firsts: dict[str, tuple[_Item, Record]] = {}
    # Where one name goes to both, its sdist goes to PyPI.
    for result in sorted(built, key=lambda o: o.cells[0].target.destination != "pypi"):
        for wheel in result.delivery.records:
            part: Part = "parent" if wheel.role == "parent" else "extension"
            item = items.setdefault(wheel.file, _Item(wheel.file, part, result.cells[0]))
            firsts.setdefault(canonicalize_name(wheel.distribution), (item, wheel))
    findings = []
    for item, wheel in firsts.values():
        work_name = f"sdist-{wheel.distribution}"
        try:
            name = matrix.sdist(item.cell, wheel, work_name).file
            items[name] = _Item(name, item.part, item.cell)
        except TorchwheelError as error:
            log = f"log: {os.path.relpath(matrix.workspace.log(work_name))}"
            findings.append(_finding("sdist", error, f"{wheel.distribution}: ", log))
    return list(items.values()), findings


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
