"""`torchwheel bump`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from packaging.version import Version

from torchwheel.cli.report.bump import print_bump
from torchwheel.errors import ExitStatus
from torchwheel.findings import Finding
from torchwheel.indexes.client import IndexClient
from torchwheel.indexes.settings import IndexSettings
from torchwheel.pins import edits
from torchwheel.pins.availability import Indexes
from torchwheel.pins.bump import plan_bump
from torchwheel.pins.check import check
from torchwheel.pins.inventory import read_inventory
from torchwheel.pins.move import plan_move
from torchwheel.plan.config.values import torch_release


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("version", type=_release, metavar="VERSION", help="such as 2.14.1")
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        help="move this target alone (default: all that follow the top-level `torch`)",
    )
    parser.add_argument(
        "--from", dest="old", type=_release, metavar="OLD", help="the entry of a list to move"
    )
    parser.add_argument("--dry-run", action="store_true", help="show the diff, and change nothing")


def run(arguments: Namespace) -> ExitStatus:
    inventory = read_inventory(Path.cwd())
    move = plan_move(inventory, arguments.version, arguments.target, arguments.old)
    bump = plan_bump(inventory, move, Indexes(IndexClient(IndexSettings.from_environment())))
    problems: list[Finding] = []
    if not arguments.dry_run:
        edits.write(bump.changes)
        problems = check(read_inventory(Path.cwd())).problems
    print_bump(bump, problems, written=not arguments.dry_run)
    return ExitStatus.OK


def _release(text: str) -> Version:
    try:
        return torch_release(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error).removesuffix(", in quotes")) from None
