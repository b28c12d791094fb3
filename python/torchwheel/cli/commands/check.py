"""`torchwheel check`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.cli.report.pins import describe_report
from torchwheel.errors import ExitStatus
from torchwheel.pins.check import check
from torchwheel.pins.inventory import read_inventory


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none: a pin is wrong because of another file, so all of them are always read."""


def run(_arguments: Namespace) -> ExitStatus:
    report = check(read_inventory(Path.cwd()))
    print(describe_report(report))
    return ExitStatus.FAILED if report.problems else ExitStatus.OK
