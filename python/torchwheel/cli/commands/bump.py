"""`torchwheel bump`."""

import difflib
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from torchwheel.cli.commands import options
from torchwheel.cli.report.lines import may_have_colour, print_lines
from torchwheel.cli.report.terminal import console
from torchwheel.errors import ExitStatus
from torchwheel.findings import Finding, Severity, render
from torchwheel.findings.render import Line
from torchwheel.indexes.client import IndexClient
from torchwheel.indexes.settings import IndexSettings
from torchwheel.pins import journal
from torchwheel.pins.bump import Bump, plan_bump
from torchwheel.pins.bump.availability import Indexes
from torchwheel.pins.bump.move import Move, plan_addition, plan_drop, plan_move
from torchwheel.pins.check import check
from torchwheel.pins.reading.document import Document, split_lines
from torchwheel.pins.reading.inventory import Inventory, read_inventory
from torchwheel.plan.config.values import torch_release
from torchwheel.wording import counted, redact

_DIFF_STYLES = {"---": "bold", "+++": "bold", "@": "cyan", "-": "red", "+": "green"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("version", type=_release, metavar="VERSION", help="such as 2.14.1")
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        help="change this target alone (default: all that follow the top-level `torch`)",
    )
    in_a_list = parser.add_mutually_exclusive_group()
    in_a_list.add_argument(
        "--from", dest="old", type=_release, metavar="OLD", help="the entry of a list to move"
    )
    in_a_list.add_argument(
        "--add", action="store_true", help="add it to the list, and keep the rest"
    )
    in_a_list.add_argument("--drop", action="store_true", help="take it out of the list")
    parser.add_argument("--dry-run", action="store_true", help="show the diff, and change nothing")
    options.add_json(parser)


def run(arguments: Namespace) -> ExitStatus:
    recovered = [*journal.recover(Path.cwd())]
    for line in recovered:
        _print(line, "yellow")
    inventory = read_inventory(Path.cwd())
    move, preposition = _plan(inventory, arguments)
    bump = plan_bump(inventory, move, Indexes(IndexClient(IndexSettings.from_environment())))
    problems: list[Finding] = []
    if not arguments.dry_run:
        journal.write(Path.cwd(), bump.changes)
        problems = check(read_inventory(Path.cwd())).problems
    remarks = (replace(it, severity=Severity.WARNING) for it in (*bump.left, *bump.reminders))
    arguments.output.annotate([*problems, *remarks])
    if arguments.json:
        own = {"ok": True, "torch": str(arguments.version), "dry_run": arguments.dry_run}
        arguments.output.document |= own | _as_json(bump, problems) | {"recovered": recovered}
        return ExitStatus.OK
    _print_diff(bump.changes)
    what = f"torch {arguments.version} {preposition} {', '.join(move.after)}"
    _print_summary(bump, what, problems, written=not arguments.dry_run)
    return ExitStatus.OK


def _plan(inventory: Inventory, arguments: Namespace) -> tuple[Move, str]:
    if arguments.add:
        return plan_addition(inventory, arguments.version, arguments.target), "also for"
    if arguments.drop:
        return plan_drop(inventory, arguments.version, arguments.target), "no longer for"
    return plan_move(inventory, arguments.version, arguments.target, arguments.old), "for"


def _as_json(bump: Bump, problems: Sequence[Finding]) -> dict[str, object]:
    lists = {"left": bump.left, "reminders": bump.reminders, "findings": problems}
    return {
        "targets": {name: [*map(str, releases)] for name, releases in bump.move.after.items()},
        "changes": [
            {"file": document.name, "diff": redact("\n".join([*_diff(document, text), ""]))}
            for document, text in bump.changes.items()
        ],
        "not_checked": {target: redact(reason) for target, reason in bump.unchecked.items()},
        **{name: [*map(render.as_json, findings)] for name, findings in lists.items()},
    }


def _diff(document: Document, text: str) -> Iterator[str]:
    name, old, new = document.name, document.lines, split_lines(text)
    for line in difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", n=1):
        yield line.rstrip("\r\n")


def _print_diff(changes: dict[Document, str]) -> None:
    for document, text in changes.items():
        for line in _diff(document, text):
            styles = (style for start, style in _DIFF_STYLES.items() if line.startswith(start))
            _print(line, next(styles, ""))


def _print_summary(bump: Bump, what: str, problems: Sequence[Finding], *, written: bool) -> None:
    """`problems` are what `check` finds in the written files."""
    unchecked = [f"{target}: {reason}" for target, reason in bump.unchecked.items()]
    sections: dict[str, Sequence[str]] = {
        f"could not check that these targets have torch {bump.move.new}": unchecked,
        "left as it is": [*map(render.in_a_row, bump.left)],
        "look at these again": [*map(render.in_a_row, bump.reminders)],
        "`torchwheel check` fails until these are corrected": [*map(render.in_a_row, problems)],
    }
    for title, items in sections.items():
        if items:
            _print(f"\n{title}:", "yellow")
            print_lines(Line(1, text=item, is_prose=True) for item in items)
    files = counted(len(bump.changes), "file")
    effect = f"changed {files}" if written else f"would change {files} (dry run)"
    if problems:
        effect += f"; `torchwheel check` still finds {counted(len(problems), 'problem')}"
    print_lines([Line(0), Line(0, f"{what}:", effect, "bold", is_prose=True)])


def _print(text: str, style: str = "") -> None:
    if may_have_colour(sys.stdout):
        console().print(redact(text), style=style)
    else:  # rich is slow for the thousands of lines that a diff can have
        print(redact(text))


def _release(text: str) -> Version:
    try:
        return torch_release(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error).removesuffix(", in quotes")) from None
