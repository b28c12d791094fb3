"""An audit for people: a grid of wheel against torch, then each wheel's findings."""

import re
from collections.abc import Iterator, Sequence

from rich.text import Text

from torchwheel.audit.engine import Audit
from torchwheel.audit.gpus import Coverage, Extent
from torchwheel.audit.link import Verdict
from torchwheel.cli.report.terminal import aligned, console, indented
from torchwheel.errors import ExitStatus
from torchwheel.findings.render import Line, as_markdown, code_span, outline, printable

_STATUSES = {
    ExitStatus.OK: ("ok", "bold green"),
    ExitStatus.FAILED: ("failed", "bold red"),
    ExitStatus.USAGE: ("unreadable", "bold red"),
    ExitStatus.UNCHECKED: ("not checked", "bold yellow"),
}
_VERDICTS = {  # on a terminal, and in Markdown
    Verdict.LINKS: (Text("links", "green"), "links"),
    Verdict.FAILS: (Text("FAILS", "bold red"), "**fails**"),
    Verdict.UNKNOWN: (Text("unknown", "yellow"), "*unknown*"),
    None: (Text("-", "dim"), ""),
}
_EXTENTS = {
    Extent.NATIVE: "all kernels",
    Extent.PTX: "all, by compiling PTX",
    Extent.PARTIAL: "some groups of kernels",
    Extent.NONE: "none",
}


def print_report(audits: Sequence[Audit]) -> None:
    output = console()
    # File names are too wide for columns, so name and version stand for them, numbered if need be.
    names = [printable(" ".join(audit.file.split("-")[:2])) for audit in audits]
    are_distinct = len(set(names)) == len(names)
    numbers = ["" if are_distinct else f"[{n}] " for n in range(1, len(names) + 1)]
    columns = {n + name: audit for n, name, audit in zip(numbers, names, audits, strict=True)}
    blocks = [*_grids(columns, output.width)]
    for number, audit in zip(numbers, audits, strict=True):
        title = (f"{number}{printable(audit.file)}: ", "bold")
        lines = (indented(line, margin=1) for line in _outline(audit))
        blocks.append([Text.assemble(title, _STATUSES[audit.status]), *lines])
    output.print(Text("\n\n").join(Text("\n").join(block) for block in blocks))


def markdown_report(audits: Sequence[Audit]) -> str:
    lines = ["## torchwheel audit"]
    if linked := [audit for audit in audits if audit.verdicts]:
        rows = [["torch", *(code_span(it.file) for it in linked)], ["---"] * (len(linked) + 1)]
        for build in _builds_in(linked):
            verdicts = [_VERDICTS[audit.verdicts.get(build)][1] for audit in linked]
            rows.append([code_span(build), *verdicts])
        escaped = ([cell.replace("|", "\\|") for cell in row] for row in rows)
        lines += ["", *(f"| {' | '.join(row)} |" for row in escaped)]
    for audit in audits:
        lines += ["", f"### {code_span(audit.file)}: {_STATUSES[audit.status][0]}", ""]
        lines += map(as_markdown, _outline(audit))
    return "\n".join(lines)


def _grids(columns: dict[str, Audit], width: int) -> Iterator[list[Text]]:
    """A row for each torch, as there are many. Wheels that do not fit go to a further grid."""
    pages: list[list[str]] = [[]]
    room = width - max(map(len, _builds_in([*columns.values()])), default=0)
    for label in (label for label, audit in columns.items() if audit.verdicts):
        if pages[-1] and sum(len(each) + 2 for each in [*pages[-1], label]) > room:
            pages.append([])
        pages[-1].append(label)
    for labels in filter(None, pages):
        audits = [columns[label] for label in labels]
        rows: list[list[str | Text]] = [
            [printable(build), *(_VERDICTS[audit.verdicts.get(build)][0] for audit in audits)]
            for build in _builds_in(audits)
        ]
        yield aligned(["torch", *labels], rows)


def _builds_in(audits: Sequence[Audit]) -> list[str]:
    """Every torch that they name, oldest first."""
    names = {name for audit in audits for name in audit.verdicts}
    return sorted(names, key=lambda n: ([*map(int, re.findall(r"\d{1,9}", n.split("+")[0]))], n))


def _outline(audit: Audit) -> Iterator[Line]:
    """Its last line is the requirement that would be true."""
    yield from outline(audit.findings, brief=True)
    closing = []
    for extent, words in _EXTENTS.items():
        if gpus := [_gpu(row) for row in audit.gpus if row.extent is extent]:
            closing.append(("GPUs", f"{words}: {', '.join(gpus)}"))
    closing += [("not checked", text) for text in audit.not_checked]
    if advice := audit.advice:
        closing.append(("declares", audit.declared or "no torch"))
        closing.append(("would be true", f"{advice.requirement or 'nothing'}  ({advice.reason})"))
    yield from (Line(0, f"{label:14}", text) for label, text in closing)


def _gpu(row: Coverage) -> str:
    share = f" ({row.native + row.from_ptx} of {row.total})" if row.extent is Extent.PARTIAL else ""
    return f"{row.arch} {row.name}".strip() + share
