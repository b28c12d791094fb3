"""What a release holds, what stands against it, and what an upload did."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict, replace

from rich.filesize import decimal
from rich.text import Text

from torchwheel.build.records import Record
from torchwheel.cli.report.terminal import aligned, console
from torchwheel.errors import ExitStatus
from torchwheel.release.findings import Finding, Severity
from torchwheel.release.review import Review
from torchwheel.system.secrets import redact

_HEADINGS = {
    Severity.ERROR: Text("error", "bold red"),
    Severity.UNCHECKED: Text("not checked", "bold yellow"),
    Severity.WARNING: Text("warning", "yellow"),
}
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
    """What several files have in common is said once. The gravest come last, nearest the prompt."""
    files: dict[Finding, list[str]] = {}
    for finding in sorted(findings, key=lambda f: -list(Severity).index(f.severity)):
        files.setdefault(replace(finding, file=None), []).extend(filter(None, [finding.file]))
    output = console()
    for finding, names in files.items():
        first, _, evidence = redact(finding.message).partition("\n")
        output.print(_HEADINGS[finding.severity] + Text(f" [{finding.rule}]: {first}"))
        lines = [textwrap.indent(evidence, "    "), *(f"  in:  {name}" for name in names)]
        output.print("\n".join([*filter(None, lines), f"  fix: {finding.fix}", ""]))


def as_json(review: Review) -> dict[str, object]:
    return {
        "ok": review.status is ExitStatus.OK,
        "files": list(map(asdict, review.records)),
        "findings": [asdict(replace(f, message=redact(f.message))) for f in review.findings],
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
