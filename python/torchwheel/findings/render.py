"""Findings as JSON, and as an outline that a terminal or Markdown shows."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from torchwheel.findings import Finding, Severity
from torchwheel.wording import redact

_STYLES = {Severity.ERROR: "bold red", Severity.WAIVED: "dim"}
# Of a C++ signature, up to the remark that may follow it. They can run to ten lines.
_LONG_PARAMETERS = re.compile(r"(?<=\S)\((?:(?!  \().){90,2000}\)")


class Line(NamedTuple):
    """One line of an outline. `label` is our own word, and `text` may be anyone's."""

    depth: int
    label: str = ""
    text: str = ""
    style: str = "dim"  # of the label
    is_prose: bool = False  # which may be folded to fit the screen


def as_json(finding: Finding) -> dict[str, object]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "file": finding.file,
        "line": finding.line,
        "member": finding.member,
        "message": redact(finding.text),
        "fix": finding.fix,
        "torch": finding.torch,
        "waiver": finding.waiver,
    }


def in_a_row(finding: Finding) -> str:
    """As compilers have it: the place, the message, and the name to look up."""
    return f"{finding} [{finding.rule}]"


def heading(finding: Finding) -> Line:
    style = _STYLES.get(finding.severity, "yellow")
    return Line(0, f"{finding.severity} {finding.rule}", style=style)


def outline(findings: Iterable[Finding]) -> Iterator[Line]:
    """Each rule with its findings and its fix. What several files have in common is said once."""
    rules: dict[tuple[Severity, str, str], dict[str, list[Finding]]] = {}
    for finding in findings:
        by_text = rules.setdefault((finding.severity, finding.rule, finding.fix), {})
        by_text.setdefault(finding.text, []).append(finding)
    for (severity, _, fix), by_text in rules.items():
        every = [finding for alike in by_text.values() for finding in alike]
        yield heading(every[0])
        for alike in by_text.values():
            yield Line(1, text=alike[0].message, is_prose=True)
            yield from (Line(2, text=detail) for detail in alike[0].details)
            yield from (Line(2, "in:", each.place) for each in alike if each.place)
        if fix and severity is not Severity.WAIVED:
            yield Line(1, "fix:", fix)
        yield from offer_to_waive(every)


def offer_to_waive(alike: Sequence[Finding], most: int | None = None) -> Iterator[Line]:
    """The narrowest waivers that accept these errors of one rule, unless there are over `most`."""
    first = alike[0]
    waivers = [*dict.fromkeys(it.waiver for it in alike if it.waiver)]
    waivers = [first.rule] if first.rule in waivers else waivers
    if first.severity is Severity.ERROR and waivers and (most is None or len(waivers) <= most):
        yield Line(1, "if this is intended, waive:", shlex.join(waivers))


def first_details(finding: Finding, shown: int = 8) -> list[str]:
    """That many, and how many more there are."""
    details = finding.details[: shown + 1] if shown else ()
    lines = [_LONG_PARAMETERS.sub("(...)", line, count=1) for line in details]
    hidden = len(finding.details) - shown
    return [*lines[:shown], f"and {hidden} more"] if lines and hidden > 1 else lines


def as_markdown(line: Line) -> str:
    parts = (line.label.strip(), line.text and code_span(line.text))
    return f"{'  ' * line.depth}- {' '.join(filter(None, parts))}"


def code_span(text: str) -> str:
    """Only in a code span is nothing taken for a link, a mention, an emoji or HTML."""
    longest = max(map(len, re.findall(r"`+", text)), default=0)
    fence, space = "`" * (longest + 1), " " if longest else ""
    return f"{fence}{space}{printable(text)}{space}{fence}"


def printable(text: str) -> str:
    """Names may hold line breaks and escape sequences, which must not act, and passwords."""
    escaped = (c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return redact("".join(escaped))
