"""`torchwheel lock`."""

from argparse import ArgumentParser, Namespace

from torchwheel.cli.commands import options
from torchwheel.cli.commands.build import open_matrix
from torchwheel.errors import ExitStatus


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    options.add_sources(parser)
    options.add_json(parser)
    parser.set_defaults(jobs=None, build_tag=None, locked=False, verbose=False)


def run(arguments: Namespace) -> ExitStatus:
    with open_matrix(arguments) as (matrix, cells):
        written = matrix.cancellably(lambda: [matrix.lock(cell) for cell in cells])
    files = [str(path.relative_to(matrix.workspace.root)) for path in written]
    if arguments.json:
        locks = [{"cell": cell.id, "file": file} for cell, file in zip(cells, files, strict=True)]
        arguments.output.document |= {"ok": True, "locks": locks}
    else:
        print(*(f"wrote {file}" for file in files), sep="\n")
    return ExitStatus.OK
