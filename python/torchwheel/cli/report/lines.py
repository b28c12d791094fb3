"""Print an outline. Rich takes a fifth of a small audit to import, so a pipe does without it."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

from torchwheel.findings.render import Line, printable

# What is to be copied stays on one line: a command, a quoted text, a key with its value.
_WORD = re.compile(r' *(?:`[^`]*`|"[^"]*"|(?<!\w)\'[^\']*\'|\[[^][]*\]| = |\S)+')
_LONGEST_LABEL = 14  # after a longer one that is no column, the text does not hang from its start


def may_have_colour(stream: TextIO) -> bool:
    """If so, rich has the last word."""
    return stream.isatty() or bool({"FORCE_COLOR", "TTY_COMPATIBLE"} & os.environ.keys())


def width_of(stream: TextIO) -> int | None:
    """None in a pipe, where a line stays whole for grep, unless COLUMNS asks otherwise."""
    columns = os.environ.get("COLUMNS", "")
    if columns.isdecimal() and int(columns):
        return int(columns)
    if not stream.isatty():
        return None
    try:
        return os.get_terminal_size(stream.fileno()).columns or None
    except OSError:
        return shutil.get_terminal_size().columns


def folded(text: str, room: int) -> list[str]:
    """Broken between words only. One that is too long is left to the terminal."""
    lines = [""]
    for word in _WORD.findall(text):
        if lines[-1] and len(lines[-1] + word) > room:
            lines.append(word.lstrip())
        else:
            lines[-1] += word
    return lines


def laid_out(line: Line, width: int | None) -> Iterator[tuple[str, str, str]]:
    """For each row of the screen: what comes before the label, the label, and what comes after."""
    indent, text = "  " * line.depth, printable(line.text)
    gap = " " if line.label and text else ""
    start = len(indent + line.label + gap)
    if not width or not line.is_prose or start + len(text) <= width:
        yield indent, line.label, gap + text
        return
    first, *rest = folded(text, width - start)
    yield indent, line.label, gap + first
    is_column = 0 < len(line.label) <= _LONGEST_LABEL or line.label.endswith(" ")
    hang = start if is_column else len(indent) + 2
    for part in folded(text[len(first) :].lstrip(), width - hang) if rest else ():
        yield " " * hang, "", part


def print_lines(lines: Iterable[Line], *, stderr: bool = False) -> None:
    stream = sys.stderr if stderr else sys.stdout
    width = width_of(stream)
    rows = [(row, line.style) for line in lines for row in laid_out(line, width)]
    if rows and may_have_colour(stream):
        from rich.text import Text

        from torchwheel.cli.report.terminal import console

        texts = (Text.assemble(before, (label, s), after) for (before, label, after), s in rows)
        console(stderr=stderr).print(*texts, sep="\n")
    else:
        stream.write("".join(f"{''.join(row)}\n" for row, _ in rows))
