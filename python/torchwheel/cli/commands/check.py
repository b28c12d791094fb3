"""`torchwheel check`."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from torchwheel.cli.commands import options
from torchwheel.cli.report.lines import print_lines
from torchwheel.cli.report.places import with_line
from torchwheel.errors import ExitStatus
from torchwheel.findings import Severity, render, status_of
from torchwheel.findings.render import Line
from torchwheel.pins import journal
from torchwheel.pins.check import check
from torchwheel.pins.reading.inventory import read_inventory
from torchwheel.wording import counted


def add_arguments(parser: ArgumentParser) -> None:
    """It takes no files: a pin is wrong because of another file, so all are always read."""
    options.add_json(parser)


def run(arguments: Namespace) -> ExitStatus:
    recovered = [*journal.recover(Path.cwd())]
    print_lines(Line(0, text=line) for line in recovered)
    report = check(inventory := read_inventory(Path.cwd()))
    status = status_of([*report.problems, *inventory.unreadable])
    doubts = [replace(it, severity=Severity.UNCHECKED) for it in report.unjudged]
    arguments.output.annotate([*report.problems, *doubts])
    if arguments.json:
        arguments.output.document |= {
            "ok": status is ExitStatus.OK,
            "checked": report.judged,
            "findings": [render.as_json(with_line(it)) for it in report.problems],
            "not_checked": [*map(render.as_json, doubts)],
            "recovered": recovered,
        }
        return status
    lines = [Line(0, "not checked:", render.in_a_row(it), "yellow", is_prose=True) for it in doubts]
    lines += (Line(0, text=render.in_a_row(it), is_prose=True) for it in report.problems)
    if report.problems:
        advice = "correct each, or exempt its line with the comment `# torchwheel: ignore`"
        count = counted(len(report.problems), "problem")
        lines.append(Line(0, f"{count};", advice, "bold red", is_prose=True))
    elif status is ExitStatus.UNCHECKED:
        words = f"checked {counted(report.judged, 'pin')}, but not every file could be read"
        lines.append(Line(0, words, style="yellow"))
    else:
        lines.append(
            Line(0, f"checked {counted(report.judged, 'pin')}: no problems", style="green")
        )
    print_lines(lines)
    return status
