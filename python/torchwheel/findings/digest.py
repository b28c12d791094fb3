"""Findings in few lines: one entry for each cause, however many members share it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchwheel.findings import Finding, Severity
from torchwheel.findings.render import Line, first_details, heading, offer_to_waive
from torchwheel.wording import abridged, counted

_NAMED = 2  # of an entry's other members


class _Room(NamedTuple):
    """What one entry may show."""

    findings: int
    details: int


# For an error and for anything milder, from the most generous down.
_ROOMS = (
    (_Room(3, 4), _Room(1, 2)),
    (_Room(3, 1), _Room(1, 1)),
    (_Room(1, 2), _Room(1, 0)),
    (_Room(1, 1), _Room(0, 0)),
    (_Room(1, 0), _Room(0, 0)),
    (_Room(0, 0), _Room(0, 0)),
)


def by_cause(findings: Sequence[Finding]) -> list[list[Finding]]:
    causes: dict[tuple[Severity, str], list[Finding]] = {}
    for finding in findings:
        causes.setdefault((finding.severity, finding.rule), []).append(finding)
    return [*causes.values()]


def in_a_line(alike: Sequence[Finding]) -> str:
    first, others = alike[0], _others(alike, alike[:1])
    return f"{first.message}{f' ({others})' if others else ''}"


def digest(findings: Sequence[Finding], most: int) -> list[Line]:
    """At most that many lines. The findings come gravest first."""
    causes = by_cause(findings)
    for grave, mild in _ROOMS:
        rooms = (grave if alike[0].severity is Severity.ERROR else mild for alike in causes)
        lines = [line for entry in map(_entry, causes, rooms) for line in entry]
        if len(lines) <= most:
            return lines
    return [
        *lines[: most - 1],
        Line(0, text=f"and {counted(len(lines) - most + 1, 'other cause')}"),
    ]


def _entry(alike: Sequence[Finding], room: _Room) -> Iterator[Line]:
    first, members = alike[0], {it.member for it in alike if it.member}
    if not room.findings:
        yield heading(first)._replace(text=in_a_line(alike))
        return
    yield heading(first)._replace(text=f"({len(members)} files)" if len(members) > 1 else "")
    # One for each thing that is said, whichever member it is said of.
    distinct = {it.message.removeprefix(it.member or ""): it for it in reversed(alike)}
    shown = [it for it in alike if it is distinct[it.message.removeprefix(it.member or "")]]
    del shown[room.findings :]
    for finding in shown:
        yield Line(1, text=finding.message)
        yield from (Line(2, text=detail) for detail in first_details(finding, room.details))
    if others := _others(alike, shown):
        yield Line(1, text=others)
    if first.severity is not Severity.WAIVED:
        yield Line(1, "fix:", first.fix)
    if room.details > 1:
        yield from offer_to_waive(alike, room.details)


def _others(alike: Sequence[Finding], shown: Sequence[Finding]) -> str:
    seen = {finding.member for finding in shown}
    members = [it for it in dict.fromkeys(it.member for it in alike) if it and it not in seen]
    if not members:
        return f"and {len(alike) - len(shown)} more" if len(alike) > len(shown) else ""
    return f"also: {abridged(members, _NAMED)}"
