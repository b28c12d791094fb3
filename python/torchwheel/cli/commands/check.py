"""`torchwheel check`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.cli.report.pins import describe_verdict
from torchwheel.errors import ExitStatus
from torchwheel.pins.check import check
from torchwheel.pins.inventory import load_survey


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none: a pin is wrong because of another file, so all of them are always read."""


def run(_arguments: Namespace) -> ExitStatus:
    verdict = check(load_survey(Path.cwd()))
    print(describe_verdict(verdict))
    return ExitStatus.FAILED if verdict.problems else ExitStatus.OK
