"""An audit on a terminal: a grid of wheel against torch, then each wheel's findings."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from torchwheel.audit.engine import Audit
from torchwheel.audit.link import Verdict
from torchwheel.cli.report.audit_data import (
    OUTCOMES,
    Result,
    builds_of,
    closing_lines,
    groups,
    printable,
)
from torchwheel.cli.report.terminal import aligned, console
from torchwheel.errors import ExitStatus
from torchwheel.findings.rules import Severity

_CELLS = {
    Verdict.LINKS: Text("links", "green"),
    Verdict.FAILS: Text("FAILS", "bold red"),
    Verdict.UNKNOWN: Text("unknown", "yellow"),
    None: Text("-", "dim"),
}
_SEVERITIES = {Severity.ERROR: "bold red", Severity.WARNING: "yellow", Severity.WAIVED: "dim"}
_OUTCOMES = {ExitStatus.OK: "bold green", ExitStatus.UNCHECKED: "bold yellow"}


def print_report(results: Sequence[Result]) -> None:
    output = console()
    labels = _labels(results)
    blocks = [*_grids(results, labels, output.width)]
    blocks += [[*_findings(result, label)] for result, label in zip(results, labels, strict=True)]
    text = Text("\n\n").join(Text("\n").join(block) for block in blocks)
    output.print(text)


def _labels(results: Sequence[Result]) -> list[str]:
    """Name and version, as file names are too wide for columns; with a number if those repeat."""
    short = [printable(" ".join(result.file.split("-")[:2])) for result in results]
    if len(set(short)) == len(short):
        return short
    return [f"[{number}] {label}" for number, label in enumerate(short, 1)]


def _grids(results: Sequence[Result], labels: list[str], width: int) -> Iterator[list[Text]]:
    """A row for each torch, as there are many. Wheels that do not fit go to a further grid."""
    pages: list[list[tuple[str, Audit]]] = [[]]
    room = width - max(map(len, builds_of(results)), default=0)
    for label, result in zip(labels, results, strict=True):
        if isinstance(result, Audit) and result.verdicts:
            if pages[-1] and sum(len(it) + 2 for it, _ in [*pages[-1], (label, result)]) > room:
                pages.append([])
            pages[-1].append((label, result))
    for page in filter(None, pages):
        rows: list[list[str | Text]] = [
            [printable(build), *(_CELLS[audit.verdicts.get(build)] for _, audit in page)]
            for build in builds_of([audit for _, audit in page])
        ]
        yield aligned(["torch", *(label for label, _ in page)], rows)


def _findings(result: Result, label: str) -> Iterator[Text]:
    number = label.partition(" ")[0] + " " if label.startswith("[") else ""
    outcome = (OUTCOMES[result.status], _OUTCOMES.get(result.status, "bold red"))
    yield Text.assemble((f"{number}{printable(result.file)}: ", "bold"), outcome)
    for group in groups(result):
        yield Text(f"  {group.severity} {group.rule}", _SEVERITIES[group.severity])
        for headline, details in group.entries:
            yield Text(f"    {printable(headline)}")
            yield from (Text(f"      {printable(line)}") for line in details)
        if group.severity is not Severity.WAIVED:
            yield Text.assemble(("    fix: ", "dim"), group.fix)
    for name, text in closing_lines(result) if isinstance(result, Audit) else ():
        yield Text.assemble((f"  {name:15}", "dim"), printable(text))
