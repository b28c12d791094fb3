"""`torchwheel test`."""

from argparse import ArgumentParser, Namespace

from torchwheel.build.testing import test_wheels
from torchwheel.cli.commands import options
from torchwheel.cli.commands.build import add_run_options, conclude, open_matrix
from torchwheel.errors import ExitStatus


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    add_run_options(parser)
    parser.set_defaults(jobs=None, build_tag=None)


def run(arguments: Namespace) -> ExitStatus:
    with open_matrix(arguments) as (matrix, cells):
        results = matrix.cancellably(
            lambda: test_wheels(matrix, cells, skip_absent=not arguments.cells)
        )
    return conclude(results, arguments)
