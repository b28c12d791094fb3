"""The audit's rules by name, from `rules.toml`. Both the audit and the `waive` key use them."""

import glob
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from torchwheel.findings import Finding, Severity
from torchwheel.wording import suggest

RULES = tomllib.loads(Path(__file__).with_name("rules.toml").read_text(encoding="utf-8"))
_PYTHON_TAG = re.compile(r"\.cp(?:ython-|3)[\w-]+\.(so|pyd)$")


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


def warning(
    rule: str,
    member: str | None,
    text: str,
    details: Iterable[str] = (),
    torch: Iterable[object] = (),
) -> Finding:
    """A milder form of what the rule refuses."""
    return replace(finding(rule, member, text, details, torch), severity=Severity.WARNING)


def applies_on(rule: str, system: str) -> bool:
    return system in RULES[rule].get("only-on", [system])


def with_fix_for(system: str, found: Finding) -> Finding:
    """Some remedies differ by system."""
    return replace(found, fix=RULES[found.rule].get("fix-on", {}).get(system, found.fix))


def parse_waivers(texts: Sequence[str]) -> tuple[str, ...]:
    """Each is a rule, or `rule:pattern` for some members alone. Raises ValueError with advice."""
    waivers = []
    for text in texts:
        rule, colon, pattern = map(str.strip, text.partition(":"))
        if rule not in RULES:
            raise ValueError(f"{rule!r} is not an audit rule; {suggest(rule, RULES)}")
        if colon and not pattern:
            raise ValueError(
                f"{text!r} names no file in the wheel; add a pattern, or drop the colon"
            )
        waivers.append(rule + colon + pattern)
    return tuple(waivers)


def waives(waiver: str, found: Finding) -> bool:
    rule, _, pattern = waiver.partition(":")
    is_covered = not pattern or (found.member is not None and fnmatchcase(found.member, pattern))
    return rule == found.rule and is_covered


def narrowest_waiver(found: Finding) -> str:
    """It also fits the same module in the wheel of another Python."""
    if not found.member:
        return found.rule
    return f"{found.rule}:" + _PYTHON_TAG.sub(r".*.\1", glob.escape(found.member))
