"""Print an outline. Rich takes a fifth of a small audit to import, so a pipe does without it."""

import os
import sys
from collections.abc import Iterable

from torchwheel.findings.render import Line, printable


def parts_of(line: Line) -> tuple[str, str, str]:
    """What comes before the label, the label, and what comes after."""
    gap = " " if line.label and line.text else ""
    return "  " * line.depth, line.label, gap + printable(line.text)


def print_lines(lines: Iterable[Line]) -> None:
    if sys.stdout.isatty() or {"FORCE_COLOR", "TTY_COMPATIBLE"} & os.environ.keys():
        from torchwheel.cli.report.terminal import console, indented

        console().print(*map(indented, lines), sep="\n")
    else:
        sys.stdout.writelines(f"{''.join(parts_of(line))}\n" for line in lines)
