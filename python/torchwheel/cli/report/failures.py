"""An error for people: what failed, the evidence, the cause, the fix and the log."""

from collections.abc import Iterator

from torchwheel.cli.report.lines import print_lines
from torchwheel.errors import TorchwheelError
from torchwheel.findings.render import Line


def print_error(error: TorchwheelError) -> None:
    print_lines(lines_of(error), stderr=True)


def lines_of(error: TorchwheelError, depth: int = 0, log: str = "") -> Iterator[Line]:
    """As `describe` has them. Evidence and a fix may be copied, so they are never folded."""
    yield from _labelled(Line(depth, "error:", error.problem, "bold red", is_prose=True))
    evidence = error.evidence.expandtabs().split("\n") if error.evidence else []
    yield from (Line(depth + 2, text=text) for text in evidence)
    yield from _labelled(Line(depth + 1, "cause:", error.cause, "bold", is_prose=True))
    yield from _labelled(Line(depth + 1, "fix:  ", error.fix, "bold"))
    yield from _labelled(Line(depth + 1, "log:  ", log, "bold"))


def _labelled(line: Line) -> Iterator[Line]:
    if line.text:
        first, *rest = line.text.split("\n")
        yield line._replace(text=first)
        yield from (Line(0, text=text) for text in rest)
