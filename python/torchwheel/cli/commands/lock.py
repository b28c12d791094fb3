"""`torchwheel lock`."""

from argparse import ArgumentParser, Namespace

from torchwheel.cli.commands import options
from torchwheel.cli.commands.build import open_matrix
from torchwheel.errors import ExitStatus


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    options.add_sources(parser)
    parser.set_defaults(jobs=None, build_tag=None, locked=False, verbose=False)


def run(arguments: Namespace) -> ExitStatus:
    with open_matrix(arguments) as (matrix, cells):
        written = matrix.cancellably(lambda: [matrix.lock(cell) for cell in cells])
    for path in written:
        print(f"wrote {path.relative_to(matrix.workspace.root)}")
    return ExitStatus.OK
