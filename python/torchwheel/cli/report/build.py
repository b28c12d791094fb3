"""The summary of `build`, `test` and `release`: the grid, the wheels, and last the failures."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchwheel.build import outcomes
from torchwheel.build.records import Record
from torchwheel.build.result import Result
from torchwheel.cli.report import condensed, details, failures, places
from torchwheel.cli.report.grid import grid
from torchwheel.cli.report.lines import print_lines, width_of
from torchwheel.cli.report.scopes import patterns_for
from torchwheel.cli.report.terminal import console
from torchwheel.findings import Finding
from torchwheel.findings.render import Line
from torchwheel.plan import Cell
from torchwheel.system.storage import Workspace
from torchwheel.wording import counted

IN_FULL_UP_TO = 2  # wheels
_USUAL_WIDTH = 80


def print_summary(results: Sequence[Result], *, in_full: bool = False) -> None:
    print_grid(results, in_full=in_full)
    passed = [result for result in results if not result.error]
    if in_full or len(passed) <= IN_FULL_UP_TO:
        print_lines(line for it in passed for line in (Line(0), *details.of_result(it)))
    else:
        print_lines([Line(0), *condensed.of_results(passed, _cells(passed))])
    print_failures(results)


def print_release(results: Sequence[Result], files: Sequence[Record], *, in_full: bool) -> None:
    print_grid(results, in_full=in_full)
    if in_full or sum(it.role == "extension" for it in files) <= IN_FULL_UP_TO:
        lines = [line for record in files for line in details.of_file(record)]
    else:
        lines = condensed.of_files(files, _cells(results))
    print_lines([Line(0), *lines, Line(0)] if lines else [Line(0)])


def print_grid(results: Sequence[Result], *, in_full: bool) -> None:
    if lines := grid(results, width_of(sys.stdout) or _USUAL_WIDTH, in_full=in_full):
        console().print("", *lines, sep="\n")


def print_failures(results: Sequence[Result]) -> None:
    """The same failure in many cells is said once, as it reads in the first of them."""
    for alike in _by_failure(results):
        first, cells = alike[0], [result.current for result in alike]
        assert first.error
        names = ", ".join(patterns_for(cells, [*_cells(results), *cells]))
        if len(cells) > 1:
            names += f" ({counted(len(cells), 'cell')}), as in {first.current.id}"
        notes = dict.fromkeys(note for result in alike for note in result.notes)
        lines = [Line(0), Line(0, "FAILED", names, "bold red", is_prose=True)]
        lines += (Line(1, "note: ", note, "yellow", is_prose=True) for note in notes)
        log = os.path.relpath(first.log) if first.log else ""
        workspace, project = Workspace(Path.cwd()).folder, first.current.project.folder
        for line in failures.lines_of(first.error, 1, log):
            lines.append(line._replace(text=places.with_own_paths(line.text, workspace, project)))
        print_lines(lines)


def findings_of(results: Sequence[Result]) -> Iterator[Finding]:
    """The failures that a tool has placed in a file of the project."""
    for first, *_ in _by_failure(results):
        assert first.error
        rule = next((check.id for check in outcomes.failures(first.checks)), "build")
        if found := places.in_the_checkout(first.error, rule, first.current.project.folder):
            yield found


def _by_failure(results: Sequence[Result]) -> list[list[Result]]:
    alike: dict[str, list[Result]] = {}
    for result in results:
        if result.error:
            alike.setdefault(_anonymous(result.error.describe(), result.current), []).append(result)
    return [*alike.values()]


def _anonymous(text: str, cell: Cell) -> str:
    """Without what only tells which cell it is."""
    names = [cell.id, cell.group, str(cell.torch), cell.python_tag, f"python{cell.python}"]
    own = "|".join(map(re.escape, [*names, f"cpython-{cell.python_tag[2:]}"]))
    return re.sub(rf"[\w.+-]+\.whl\b|{own}|/tmp\w{{8}}\b", "", text)


def _cells(results: Sequence[Result]) -> list[Cell]:
    return [cell for result in results for cell in result.cells]


def as_json(results: Sequence[Result]) -> dict[str, object]:
    builds = []
    for result in results:
        entry: dict[str, object] = {
            "cells": [cell.id for cell in result.cells],
            "ok": not result.error,
            "seconds": round(result.seconds, 1),
        }
        if result.current.is_part and not result.error:
            entry |= {
                "up_to_date": result.up_to_date,
                "waits_for": [it.id for it in result.awaited],
            }
        elif not result.error:
            extension, *parent = (record.as_json() for record in result.records)
            entry |= extension | {"parent": parent[0] if parent else None}
            entry |= {"up_to_date": result.up_to_date, "install": details.install_command(result)}
        else:
            entry |= {"error": result.error.as_json(), "log": result.log and str(result.log)}
            entry["checks"] = [check.as_json() for check in result.checks]
        builds.append(entry)
    return {"builds": builds}
