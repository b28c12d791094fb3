"""The audit's rules by name, from `rules.toml`. Both the audit and the `waive` key use them."""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from torchwheel.findings import Finding, Severity
from torchwheel.wording import suggest

RULES = tomllib.loads(Path(__file__).with_name("rules.toml").read_text(encoding="utf-8"))


def finding(
    rule: str,
    member: str | None,
    text: str,
    details: Iterable[str] = (),
    torch: Iterable[object] = (),
) -> Finding:
    """`member`, if there is one, is the subject of `text`."""
    message, builds = f"{member} {text}" if member else text, tuple(map(str, torch))
    fix, severity = RULES[rule]["fix"], Severity(RULES[rule].get("severity", "error"))
    return Finding(rule, None, message, fix, severity, tuple(details), member=member, torch=builds)


def warning(rule: str, member: str | None, text: str, details: Iterable[str] = ()) -> Finding:
    """A milder form of what the rule refuses."""
    return replace(finding(rule, member, text, details), severity=Severity.WARNING)


def parse_rules(names: Sequence[str]) -> tuple[str, ...]:
    """Raises ValueError with advice."""
    for name in names:
        if name not in RULES:
            raise ValueError(f"{name!r} is not an audit rule; {suggest(name, RULES)}")
    return tuple(names)
