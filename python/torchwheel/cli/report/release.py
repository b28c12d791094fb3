"""What a release holds, what stands against it, and what an upload did."""

from collections.abc import Sequence

from rich.filesize import decimal
from rich.text import Text

from torchwheel.build.records import Record
from torchwheel.cli.report.terminal import aligned, console, indented
from torchwheel.errors import ExitStatus
from torchwheel.findings import Finding, Severity, render
from torchwheel.release.review import Review

_CONCLUSIONS = {
    ExitStatus.OK: Text("The release passed. `torchwheel publish` uploads it.", "green"),
    ExitStatus.FAILED: Text("The release did not pass.", "bold red"),
    ExitStatus.UNCHECKED: Text("The release did not pass: a check could not be made.", "yellow"),
}
_PASSED_FOR_AN_INDEX = Text(
    "The release passed. `torchwheel index FOLDER` adds it to a static index, and "
    "`torchwheel publish --publish-url URL` uploads it to a server.",
    "green",
)


def print_review(review: Review, *, for_pypi: bool) -> None:
    if review.records:
        _print_files(review.records)
    print_findings(review.findings)
    is_for_an_index = review.status is ExitStatus.OK and not for_pypi
    console().print(_PASSED_FOR_AN_INDEX if is_for_an_index else _CONCLUSIONS[review.status])


def print_findings(findings: Sequence[Finding]) -> None:
    """The gravest come last, nearest the prompt."""
    ranks = list(Severity)
    lines = render.outline(sorted(findings, key=lambda finding: -ranks.index(finding.severity)))
    if findings:
        console().print(*map(indented, lines), "", sep="\n")


def as_json(review: Review) -> dict[str, object]:
    return {
        "ok": review.status is ExitStatus.OK,
        "files": [record.as_json() for record in review.records],
        "findings": [render.as_json(finding) for finding in review.findings],
    }


def _print_files(records: Sequence[Record]) -> None:
    output = console()
    table = [[r.file, decimal(r.size), (r.revision or "-")[:10]] for r in records]
    header, *rows = aligned(["file", "size", "revision"], table)
    output.print(Text("\n") + header)
    for record, row in zip(records, rows, strict=True):
        output.print(row)
        if record.role != "parent":  # it was checked with its extension, whose record is the same
            for label, texts in (("not checked", record.not_checked), ("note", record.notes)):
                for text in texts:
                    output.print(Text.assemble((f"  {label:13}", "yellow"), text))
    output.print()
