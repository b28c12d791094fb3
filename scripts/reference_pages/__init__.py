"""The manual's reference, made from the code.

`pages/` has each page's own prose. What the code declares nowhere in one place is described in the
TOML files here, which `tests/unit/manual` compares with the code.
"""

from pathlib import Path

from reference_pages import commands, documents, keys, rules, schema, variables
from reference_pages.docstrings import members_of
from reference_pages.markdown import section, table
from torchwheel.errors import ExitStatus
from torchwheel.plan.checks import CheckId, Outcome
from torchwheel.plan.config.schema import SCHEMA

_HERE = Path(__file__).parent
_NOTICE = "<!-- Written by `nox -s reference`, from the code and scripts/reference_pages. -->\n\n"


def generated() -> dict[Path, str]:
    """Each file, and what it should hold."""
    parts = {
        "commands": commands.sections(),
        "keys": keys.sections(),
        "variables": variables.sections(),
        "rules": rules.sections(),
        "checks": _checks(),
        "json": documents.sections(),
        "exit-statuses": _exit_statuses(),
    }
    files = {SCHEMA: schema.as_text()}
    for name, sections in parts.items():
        page = (_HERE / f"pages/{name}.md").read_text(encoding="utf-8")
        for marker, text in sections.items():
            before, after = page.split(f"<!-- {marker} -->")
            page = before + text + after
        files[_HERE.parents[1] / f"docs/reference/{name}.md"] = _NOTICE + page
    return files


def _checks() -> dict[str, str]:
    outcomes = [(f"`{it}`", text) for it, text in members_of(Outcome).items()]
    entries = [section(f"`{it}`", text) for it, text in members_of(CheckId).items()]
    return {"outcomes": table(("outcome", "means"), outcomes), "checks": "\n\n".join(entries)}


def _exit_statuses() -> dict[str, str]:
    rows = [(str(it.value), text) for it, text in members_of(ExitStatus).items()]
    return {"statuses": table(("status", "means"), rows)}
