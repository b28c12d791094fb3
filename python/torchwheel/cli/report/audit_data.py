"""An audit as JSON, and the wording that its terminal and Markdown forms share."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchwheel.audit.engine import Audit, Refusal
from torchwheel.audit.gpus import Coverage
from torchwheel.errors import ExitStatus
from torchwheel.findings.rules import Severity

Result = Audit | Refusal

OUTCOMES = {
    ExitStatus.OK: "ok",
    ExitStatus.FAILED: "failed",
    ExitStatus.USAGE: "unreadable",
    ExitStatus.UNCHECKED: "not checked",
}


@dataclass(frozen=True)
class Group:
    """The findings of one rule and severity, each as a headline and the lines under it."""

    rule: str
    severity: Severity
    entries: Sequence[tuple[str, Sequence[str]]]
    fix: str


def as_json(results: Sequence[Result]) -> dict[str, object]:
    return {"wheels": [_refusal(r) if isinstance(r, Refusal) else _audit(r) for r in results]}


def _audit(audit: Audit) -> dict[str, object]:
    findings = [
        {
            "rule": finding.rule,
            "severity": finding.severity,
            "member": finding.member,
            "message": "\n".join([finding.headline, *finding.details]),
            "fix": finding.rule.fix,
            "torch": [str(build) for build in finding.torch],
        }
        for finding in audit.findings
    ]
    gpus = [
        {"arch": str(row.arch), "native": row.native, "ptx": row.from_ptx, "total": row.total}
        for row in audit.gpus
    ]
    return {
        "file": audit.file,
        "ok": audit.status is ExitStatus.OK,
        "torch": audit.verdicts,
        "findings": findings,
        "gpus": gpus,
        "not_checked": audit.not_checked,
        "declared": audit.declared,
        "requirement": audit.advice.requirement if audit.advice else None,
    }


def _refusal(refusal: Refusal) -> dict[str, object]:
    """With every field of an audit, so that a script needs no second path."""
    (group,) = groups(refusal)
    finding: dict[str, object] = {
        "rule": group.rule,
        "severity": group.severity,
        "member": getattr(refusal.error, "member", None),
        "message": refusal.error.problem,
        "fix": group.fix,
        "torch": [],
    }
    blank = Audit(refusal.file, {}, (), (), None, None, ())
    return _audit(blank) | {"ok": False, "findings": [finding]}


def groups(result: Result) -> Iterator[Group]:
    if isinstance(result, Refusal):
        rule = "unreadable" if result.status is ExitStatus.USAGE else "unsupported"
        yield Group(rule, Severity.ERROR, [(result.error.problem, ())], result.error.fix)
        return
    for severity, rule in dict.fromkeys((it.severity, it.rule) for it in result.findings):
        found = [it for it in result.findings if (it.severity, it.rule) == (severity, rule)]
        # A wheel's libraries tend to share a defect, so a few of them tell the story.
        in_full, briefly = (3, 8) if severity is Severity.ERROR else (1, 3)
        entries = [(it.headline, it.first_details) for it in found[:in_full]]
        entries += [(it.headline, []) for it in found[in_full:briefly]]
        if (hidden := len(found) - len(entries)) > 0:
            entries.append((f"and {hidden} more, which --json lists", []))
        yield Group(rule, severity, entries, rule.fix)


def builds_of(results: Sequence[Result]) -> list[str]:
    """Every torch in the results, oldest first."""
    names = {name for result in results if isinstance(result, Audit) for name in result.verdicts}
    return sorted(names, key=lambda n: ([*map(int, re.findall(r"\d{1,9}", n.split("+")[0]))], n))


def closing_lines(audit: Audit) -> Iterator[tuple[str, str]]:
    """Labelled lines, of which the last is the requirement that would be true."""
    for way, rows in itertools.groupby(sorted(audit.gpus, key=_way), _way):
        yield "GPUs", f"{way[1]}: {_gpus(list(rows), with_counts=way[0] == 2)}"
    for text in audit.not_checked:
        yield "not checked", text
    if advice := audit.advice:
        yield "declares", audit.declared or "no torch"
        yield "would be true", f"{advice.requirement or 'nothing'}  ({advice.reason})"


def _way(row: Coverage) -> tuple[int, str]:
    if row.native == row.total:
        return 0, "all kernels"
    if row.native + row.from_ptx == row.total:
        return 1, "all, by compiling PTX"
    return (2, "some groups of kernels") if row.native + row.from_ptx else (3, "none")


def _gpus(rows: list[Coverage], *, with_counts: bool) -> str:
    return ", ".join(
        f"{row.arch} {row.name}".strip()
        + f" ({row.native + row.from_ptx} of {row.total})" * with_counts
        for row in rows
    )


def printable(text: str) -> str:
    """A wheel's names may hold line breaks and escape sequences, which must not act."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
