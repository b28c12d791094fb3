"""`torchwheel check`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.errors import ExitStatus
from torchwheel.findings import status_of
from torchwheel.pins import journal
from torchwheel.pins.check import check
from torchwheel.pins.inventory import read_inventory
from torchwheel.wording import counted, redact


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none: a pin is wrong because of another file, so all of them are always read."""


def run(_arguments: Namespace) -> ExitStatus:
    """It runs before every commit, so it does without rich, to start sooner."""
    for line in journal.recover(Path.cwd()):
        print(line)
    report = check(inventory := read_inventory(Path.cwd()))
    status = status_of([*report.problems, *inventory.unreadable])
    lines = [*map(str, report.problems), *(f"not checked: {it}" for it in report.unjudged)]
    if report.problems:
        advice = "correct each, or exempt its line with the comment `# torchwheel: ignore`"
        lines.append(f"{counted(len(report.problems), 'problem')}; {advice}")
    elif status is ExitStatus.UNCHECKED:
        lines.append(f"checked {counted(report.judged, 'pin')}, but not every file could be read")
    else:
        lines.append(f"checked {counted(report.judged, 'pin')}: no problems")
    print(redact("\n".join(lines)))
    return status
