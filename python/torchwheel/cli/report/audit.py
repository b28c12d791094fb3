"""An audit for people: each wheel's status, its verdict on each torch, and its findings."""

import itertools
import re
from collections.abc import Iterator, Sequence

from torchwheel.audit.gpus import Coverage, Extent
from torchwheel.audit.linking.gaps import Verdict
from torchwheel.audit.model import Audit
from torchwheel.audit.subject import spell
from torchwheel.cli.report.lines import print_lines
from torchwheel.errors import ExitStatus
from torchwheel.findings import Severity
from torchwheel.findings.digest import digest
from torchwheel.findings.render import Line, as_markdown, code_span, outline, printable
from torchwheel.findings.rules import RULES
from torchwheel.variants import REFERENCE, TorchBuild
from torchwheel.variants.platforms import System

MOST_LINES = 50  # for one wheel, unless all is asked for

_STATUSES = {
    ExitStatus.OK: ("ok", "bold green"),
    ExitStatus.FAILED: ("failed", "bold red"),
    ExitStatus.USAGE: ("unreadable", "bold red"),
    ExitStatus.UNCHECKED: ("not checked", "bold yellow"),
}
_VERDICTS = {  # on a terminal, and in Markdown
    Verdict.FAILS: ("FAILS on", "bold red", "**fails**"),
    Verdict.LINKS: ("links on", "green", "links"),
    Verdict.UNKNOWN: ("unknown on", "yellow", "*unknown*"),
}
_LOOK_UP = "each rule in torchwheel's docs/reference/rules.md; --waive accepts a finding"
_TO_COPY = {"declares", "would be true"}
_FAMILIES = {"cuda": ("GPUs", "PTX"), "rocm": ("AMD GPUs", "SPIR-V")}
_EXTENTS = {
    Extent.NATIVE: "all kernels",
    Extent.PTX: "all, by compiling {}",
    Extent.PARTIAL: "some groups of kernels",
    Extent.NONE: "none",
}


def print_report(audits: Sequence[Audit], *, in_full: bool) -> None:
    lines = []
    for audit in audits:
        words, style = _STATUSES[audit.status]
        lines += [Line(0), Line(0, f"{printable(audit.file)}: {words}", style=style)]
        body = [*_verdicts(audit), *_outline(audit, in_full=in_full)]
        lines += (line._replace(depth=line.depth + 1) for line in body)
    print_lines(lines[1:])


def markdown_report(audits: Sequence[Audit], *, in_full: bool) -> str:
    lines = ["## torchwheel audit"]
    if linked := [audit for audit in audits if _shown_verdicts(audit)]:
        rows = [["torch", *(code_span(it.file) for it in linked)], ["---"] * (len(linked) + 1)]
        for build in _builds_in(linked):
            verdicts = (_shown_verdicts(audit).get(build) for audit in linked)
            rows.append([code_span(build), *(_VERDICTS[it][2] if it else "" for it in verdicts)])
        escaped = ([cell.replace("|", "\\|") for cell in row] for row in rows)
        lines += ["", *(f"| {' | '.join(row)} |" for row in escaped)]
    for audit in audits:
        lines += ["", f"### {code_span(audit.file)}: {_STATUSES[audit.status][0]}", ""]
        lines += map(as_markdown, _outline(audit, in_full=in_full))
    return "\n".join(lines)


def _shown_verdicts(audit: Audit) -> dict[str, Verdict]:
    """A wheel with no library lacks nothing, but it does not link either."""
    verdicts = audit.verdicts.items()
    return {name: it for name, it in verdicts if audit.has_libraries or it is not Verdict.LINKS}


def _verdicts(audit: Audit) -> Iterator[Line]:
    for verdict, (word, style, _) in _VERDICTS.items():
        if names := [name for name, its in _shown_verdicts(audit).items() if its is verdict]:
            # A bundle can fail on a release whose variant is not known.
            exact = [it for it in names if "+" in it and verdict is not Verdict.UNKNOWN]
            spelled = spell(map(TorchBuild.parse, exact), audit.platform or REFERENCE)
            builds = filter(None, [spelled, *(it for it in names if it not in exact)])
            yield Line(0, f"{word:14}", f"torch {', '.join(builds)}", style, is_prose=True)


def _builds_in(audits: Sequence[Audit]) -> list[str]:
    """Every torch that they name, oldest first."""
    names = {name for audit in audits for name in _shown_verdicts(audit)}
    return sorted(names, key=lambda n: ([*map(int, re.findall(r"\d{1,9}", n.split("+")[0]))], n))


def _outline(audit: Audit, *, in_full: bool) -> list[Line]:
    """Its last line is the requirement that would be true."""
    closing = [
        Line(0, f"{label:14}", text, is_prose=label not in _TO_COPY)
        for label, text in _closing(audit)
    ]
    if in_full:
        return [*outline(audit.findings), *closing]
    # Besides these, there are the title, the verdicts and the line that tells of the rest.
    lines = digest(audit.findings, MOST_LINES - len(closing) - len(_VERDICTS) - 2)
    texts = {text for finding in audit.findings for text in (finding.message, *finding.details)}
    if not texts <= {line.text for line in lines}:
        lines.append(Line(0, "--all prints the rest"))
    return lines + closing


def _closing(audit: Audit) -> list[tuple[str, str]]:
    closing = []
    if any(it.rule in RULES and it.severity is not Severity.WAIVED for it in audit.findings):
        closing.append(("look up", _LOOK_UP))
    for family, rows in itertools.groupby(audit.gpus, lambda row: row.arch.family):
        own, (label, portable) = list(rows), _FAMILIES[family]
        for extent, words in _EXTENTS.items():
            if gpus := [_gpu(row) for row in own if row.extent is extent]:
                closing.append((label, f"{words.format(portable)}: {', '.join(gpus)}"))
    closing += [("not checked", text) for text in audit.not_checked]
    if audit.platform and audit.platform.system is not System.LINUX:
        closing.append(
            ("not applied", f"on {audit.platform.system}: {', '.join(audit.not_applied)}")
        )
    if advice := audit.advice:
        closing.append(("declares", audit.declared or "no torch"))
        closing.append(("would be true", f"{advice.requirement or 'nothing'}  ({advice.reason})"))
    return closing


def _gpu(row: Coverage) -> str:
    share = f" ({row.native + row.from_ptx} of {row.total})" if row.extent is Extent.PARTIAL else ""
    but = f" (but all with torch {' or '.join(row.only_with)})" if row.only_with else ""
    return f"{row.arch} {row.name}".strip() + share + but
