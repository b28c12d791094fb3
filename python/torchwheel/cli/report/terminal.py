"""What every report to a terminal shares."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from torchwheel.findings.render import Line, printable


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


def indented(line: Line, margin: int = 0) -> Text:
    gap = " " if line.label and line.text else ""
    indent = "  " * (margin + line.depth)
    return Text.assemble(indent, (line.label, line.style), gap, printable(line.text))


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes else f"{seconds:.1f}s"
