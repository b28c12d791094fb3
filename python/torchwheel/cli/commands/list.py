"""`torchwheel list`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.cli.commands import options
from torchwheel.errors import ExitStatus, UsageError
from torchwheel.plan import Cell, load_plan

_MOST_JOBS = 256
_COLUMNS = ("id", "target", "torch", "python", "distribution")
_RUNNERS = {"x86_64": "ubuntu-24.04", "aarch64": "ubuntu-24.04-arm"}  # GitHub's own


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    form = parser.add_mutually_exclusive_group()
    options.add_json(form)
    form.add_argument("--github", action="store_true", help="print a GitHub Actions matrix")


def run(arguments: Namespace) -> ExitStatus:
    plan = load_plan(Path.cwd())
    has_platforms = any(target.platforms for target in plan.config.targets)
    cells = [
        _describe(cell) | (_where(cell) if has_platforms else {})
        for cell in plan.select(arguments.cells)
    ]
    if arguments.json:
        print(json.dumps({"cells": cells}, indent=2))
    elif arguments.github:
        if len(cells) > _MOST_JOBS:
            raise UsageError(
                f"there are {len(cells)} cells, and a GitHub matrix may have {_MOST_JOBS} jobs",
                fix="`exclude` some, or give each part of them a job: `list --github 'cu13*'`",
            )
        print(json.dumps({"include": cells}))  # on one line, for $GITHUB_OUTPUT
    else:
        from torchwheel.cli.report.terminal import aligned, console

        rows = [[cell[name] or "(set by setup.py)" for name in _COLUMNS] for cell in cells]
        console().print(*aligned(["cell", *_COLUMNS[1:]], rows), sep="\n")
    return ExitStatus.OK


def _describe(cell: Cell) -> dict[str, str | None]:
    return {
        "id": cell.id,
        "target": cell.target.name,
        "torch": str(cell.torch.release),
        "python": cell.python,
        "distribution": cell.distribution,
        "variant": cell.target.variant.name,
    }


def _where(cell: Cell) -> dict[str, str | None]:
    """The managed toolchain builds all that it can on x86_64, where it has been tried."""
    own = _RUNNERS.get(cell.platform.machine)
    is_cross_built = cell.target.is_managed and cell.target.platforms and cell.accelerator.crosses
    return {
        "platform": cell.platform.machine,
        "runner": _RUNNERS["x86_64"] if is_cross_built else own,
        "test_runner": own,
    }
