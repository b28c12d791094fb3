"""`torchwheel list`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from torchwheel.cli.commands import options
from torchwheel.errors import ExitStatus, UsageError
from torchwheel.plan import Cell, artifacts_of, load_plan

_Entry = dict[str, str | list[str] | None]

_MOST_JOBS = 256
_COLUMNS = ("id", "target", "torch", "python", "distribution")
_RUNNERS = {"x86_64": "ubuntu-24.04", "aarch64": "ubuntu-24.04-arm"}  # GitHub's own


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    form = parser.add_mutually_exclusive_group()
    options.add_json(form)
    form.add_argument("--github", action="store_true", help="print a GitHub Actions matrix")
    parser.add_argument(
        "--bundles", action="store_true", help="list their bundles, each a job that merges"
    )


def run(arguments: Namespace) -> ExitStatus:
    plan = load_plan(Path.cwd())
    has_platforms = any(target.platforms for target in plan.config.targets)
    cells = plan.select(arguments.cells)
    kind = "bundle" if arguments.bundles else "cell"
    if arguments.bundles:
        entries = [_describe_bundle(it, has_platforms=has_platforms) for it in _bundles(cells)]
    else:
        entries = [_describe(cell) | (_where(cell) if has_platforms else {}) for cell in cells]
    if arguments.json:
        print(json.dumps({f"{kind}s": entries}, indent=2))
    elif arguments.github:
        if len(entries) > _MOST_JOBS:
            raise UsageError(
                f"there are {len(entries)} {kind}s, and a GitHub matrix may have {_MOST_JOBS} jobs",
                fix="`exclude` some, or give each part of them a job: `list --github 'cu13*'`",
            )
        if any(len(cell.parts) > 1 for cell in cells):
            from torchwheel.init.workflow import require_room_for_parts

            require_room_for_parts(plan.config.root)
        print(json.dumps({"include": entries}))  # on one line, for $GITHUB_OUTPUT
    else:
        from torchwheel.cli.report.terminal import aligned, console

        columns = [*_COLUMNS, *["bundle"] * any("bundle" in entry for entry in entries)]
        rows = [[_in_words(entry.get(name, "-")) for name in columns] for entry in entries]
        console().print(*aligned([kind, *columns[1:]], rows), sep="\n")
    return ExitStatus.OK


def _in_words(value: str | list[str] | None) -> str:
    return ", ".join(value) if isinstance(value, list) else value or "(set by setup.py)"


def _bundles(cells: Sequence[Cell]) -> list[Sequence[Cell]]:
    return [it.cells for it in artifacts_of([cell for cell in cells if cell.parts])]


def _describe_bundle(cells: Sequence[Cell], *, has_platforms: bool) -> _Entry:
    first = cells[0]
    entry: _Entry = {
        "id": first.wheel_group,
        "target": first.target.name,
        "torch": [str(torch) for torch in sorted({cell.torch for cell in cells})],
        "python": [*dict.fromkeys(cell.python for cell in cells)],
        "distribution": first.distribution,
        "cells": [cell.id for cell in cells],
    }
    # One job checks every release, so it runs where the most demanding of them is built.
    demanding = next((it for it in cells if not _is_cross_built(it)), first)
    return entry | (_where(demanding) if has_platforms else {})


def _describe(cell: Cell) -> _Entry:
    return {
        "id": cell.id,
        "target": cell.target.name,
        "torch": str(cell.torch.release),
        "python": cell.python,
        "distribution": cell.distribution,
        "variant": cell.target.variant.name,
        **({"bundle": cell.wheel_group} if cell.parts else {}),
    }


def _is_cross_built(cell: Cell) -> bool:
    """The managed toolchain builds all that it can on x86_64, where it has been tried."""
    return bool(cell.target.is_managed and cell.target.platforms and cell.accelerator.crosses)


def _where(cell: Cell) -> _Entry:
    own = _RUNNERS.get(cell.platform.machine)
    return {
        "platform": cell.platform.machine,
        "runner": _RUNNERS["x86_64"] if _is_cross_built(cell) else own,
        "test_runner": own,
    }
