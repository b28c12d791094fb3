"""`torchwheel list`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.cli.commands import options
from torchwheel.errors import ExitStatus, UsageError
from torchwheel.plan import Cell, load_plan

_MOST_JOBS = 256


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    form = parser.add_mutually_exclusive_group()
    options.add_json(form)
    form.add_argument("--github", action="store_true", help="print a GitHub Actions matrix")


def run(arguments: Namespace) -> ExitStatus:
    cells = [_describe(cell) for cell in load_plan(Path.cwd()).select(arguments.cells)]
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

        columns = [name for name in cells[0] if name != "variant"]
        rows = [[cell[name] or "(set by setup.py)" for name in columns] for cell in cells]
        console().print(*aligned(["cell", *columns[1:]], rows), sep="\n")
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
