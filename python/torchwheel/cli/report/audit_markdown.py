"""An audit as Markdown, for a CI job's summary."""

import re
from collections.abc import Iterator, Sequence

from torchwheel.audit.engine import Audit
from torchwheel.audit.link import Verdict
from torchwheel.cli.report.audit_data import (
    OUTCOMES,
    Result,
    builds_of,
    closing_lines,
    groups,
    printable,
)

_CELLS = {
    Verdict.LINKS: "links",
    Verdict.FAILS: "**fails**",
    Verdict.UNKNOWN: "*unknown*",
    None: "",
}


def as_markdown(results: Sequence[Result]) -> str:
    blocks = [["## torchwheel audit"], [*_grid(results)], *([*_findings(it)] for it in results)]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _grid(results: Sequence[Result]) -> Iterator[str]:
    if not (audits := [it for it in results if isinstance(it, Audit) and it.verdicts]):
        return
    yield _row(["torch", *(_code(audit.file) for audit in audits)])
    yield _row(["---"] * (len(audits) + 1))
    for build in builds_of(audits):
        yield _row([_code(build), *(_CELLS[audit.verdicts.get(build)] for audit in audits)])


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _findings(result: Result) -> Iterator[str]:
    yield f"### {_code(result.file)}: {OUTCOMES[result.status]}\n"
    for group in groups(result):
        yield f"- **{group.severity}** `{group.rule}`"
        for headline, details in group.entries:
            yield f"  - {_code(headline)}"
            yield from (f"    - {_code(line)}" for line in details)
        yield f"  - fix: {_code(group.fix)}"
    for label, text in closing_lines(result) if isinstance(result, Audit) else ():
        yield f"- {label}: {_code(text)}"


def _code(text: str) -> str:
    """Only in a code span is nothing taken for a link, a mention, an emoji or HTML."""
    longest = max(map(len, re.findall(r"`+", text)), default=0)
    fence, space = "`" * (longest + 1), " " * bool(longest)
    return f"{fence}{space}{printable(text)}{space}{fence}"
