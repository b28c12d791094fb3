"""Findings as JSON, and as an outline that a terminal or Markdown shows."""

import re
import shlex
from collections.abc import Iterable, Iterator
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


def as_json(finding: Finding) -> dict[str, object]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "file": finding.file,
        "member": finding.member,
        "message": redact(finding.text),
        "fix": finding.fix,
        "torch": finding.torch,
        "waiver": finding.waiver,
    }


def outline(findings: Iterable[Finding], *, brief: bool = False) -> Iterator[Line]:
    """Each rule with its findings and its fix. What several files have in common is said once."""
    rules: dict[tuple[Severity, str, str], dict[str, list[Finding]]] = {}
    for finding in findings:
        by_text = rules.setdefault((finding.severity, finding.rule, finding.fix), {})
        by_text.setdefault(finding.text, []).append(finding)
    for (severity, rule, fix), by_text in rules.items():
        yield Line(0, f"{severity} {rule}", style=_STYLES.get(severity, "yellow"))
        # A wheel's libraries tend to share a defect, so a few of them tell the story.
        in_full, most = (3, 8) if severity is Severity.ERROR else (1, 3)
        for number, alike in enumerate(by_text.values()):
            if brief and number == most:
                yield Line(1, text=f"and {len(by_text) - most} more, which --json lists")
                break
            yield Line(1, text=alike[0].message)
            if not brief or number < in_full:
                details = first_details(alike[0]) if brief else alike[0].details
                yield from (Line(2, text=detail) for detail in details)
            yield from (Line(2, "in:", each.place) for each in alike if each.place)
        if severity is not Severity.WAIVED:
            yield Line(1, "fix:", fix)
        waivers = dict.fromkeys(it.waiver for alike in by_text.values() for it in alike)
        narrow = [waiver for waiver in waivers if waiver and waiver != rule]
        if severity is Severity.ERROR and 0 < len(narrow) <= in_full:
            yield Line(1, "if it is meant, waive:", " ".join(map(shlex.quote, narrow)))


def first_details(finding: Finding) -> list[str]:
    shown = 8 if finding.severity is Severity.ERROR else 2
    lines = [_LONG_PARAMETERS.sub("(...)", line, count=1) for line in finding.details[: shown + 1]]
    hidden = len(finding.details) - shown
    return [*lines[:shown], f"and {hidden} more"] if hidden > 1 else lines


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
