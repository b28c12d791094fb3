"""`torchwheel lock`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.cli.commands import options
from torchwheel.cli.commands.build import open_matrix
from torchwheel.errors import ExitStatus
from torchwheel.plan import load_plan, require_projects


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    options.add_sources(parser)
    parser.set_defaults(jobs=None, locked=False, verbose=False)


def run(arguments: Namespace) -> ExitStatus:
    plan = load_plan(Path.cwd())
    cells = plan.select(arguments.cells)
    require_projects(cells)
    with open_matrix(plan, arguments) as matrix:
        written = [matrix.lock(cell) for cell in cells]
    for path in written:
        print(f"wrote {path.relative_to(plan.config.root)}")
    return ExitStatus.OK
