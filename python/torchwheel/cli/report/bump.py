"""What `bump` does: the diff, and what is left to a person."""

import difflib
from collections.abc import Iterator, Sequence

from rich.text import Text

from torchwheel.cli.report.pins import encodable
from torchwheel.cli.report.terminal import console
from torchwheel.findings import Finding
from torchwheel.pins.bump import Bump
from torchwheel.pins.document import split_lines
from torchwheel.pins.edits import Change
from torchwheel.wording import counted

_DIFF_STYLES = {"---": "bold", "+++": "bold", "@": "cyan", "-": "red", "+": "green"}


def print_bump(bump: Bump, problems: Sequence[Finding], *, written: bool) -> None:
    """`problems` are what `check` finds in the written files."""
    lines = [
        (line, next((style for start, style in _DIFF_STYLES.items() if line.startswith(start)), ""))
        for change in bump.changes
        for line in _diff(change)
    ]
    unchecked = [f"{target}: {reason}" for target, reason in bump.unchecked.items()]
    sections: dict[str, Sequence[object]] = {
        f"could not check that these targets have torch {bump.move.new}": unchecked,
        "left as it is": bump.left,
        "look at these again": bump.review,
        "`torchwheel check` fails until these are corrected": problems,
    }
    for title, items in sections.items():
        if items:
            lines += [("", ""), (f"{title}:", "yellow"), *((f"  {item}", "") for item in items)]
    files = counted(len(bump.changes), "file")
    effect = f"changed {files}" if written else f"would change {files} (dry run)"
    summary = f"torch {bump.move.new} for {', '.join(bump.move.old)}: {effect}"
    if problems:
        summary += f"; `torchwheel check` still finds {counted(len(problems), 'problem')}"
    _print([*lines, *[("", "")] * bool(lines), (summary, "bold")])


def _diff(change: Change) -> Iterator[str]:
    name = change.document.name
    old, new = change.document.lines, split_lines(change.text)
    for line in difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", n=1):
        yield line.rstrip("\r\n")


def _print(lines: Sequence[tuple[str, str]]) -> None:
    output = console()
    for line, style in lines:
        if output.is_terminal:
            output.print(Text(encodable(line), style))
        else:  # rich is slow for the thousands of lines that a diff can have
            output.file.write(encodable(line) + "\n")
