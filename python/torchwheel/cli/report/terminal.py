"""What every report to a terminal shares."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from torchwheel.cli.report.lines import print_lines
from torchwheel.findings import Finding, in_order
from torchwheel.findings.render import Line, outline


def console(*, stderr: bool = False) -> Console:
    """Users' text stays text, and long lines stay whole, so that they can be copied."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def aligned(header: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> list[Text]:
    """The lines of a table. Unlike rich's own, it never cuts or folds a file name to fit."""
    table = [[Text(title, "bold") for title in header]]
    table += [
        [Text(item) if isinstance(item, str) else item.copy() for item in row] for row in rows
    ]
    widths = [max(item.cell_len for item in column) for column in zip(*table, strict=True)]
    for row in table:
        for item, width in zip(row[:-1], widths, strict=False):
            item.align("left", width)
    return [Text("  ").join(row) for row in table]


def print_findings(findings: Sequence[Finding]) -> None:
    """The gravest come last, nearest the prompt."""
    if findings:
        print_lines([*outline(in_order(findings)[::-1]), Line(0)])
