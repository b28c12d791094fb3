"""The summary of a build."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import asdict

from rich.filesize import decimal
from rich.text import Text

from torchwheel.build.matrix import Built, Outcome
from torchwheel.cli.report.terminal import aligned, console, duration


def print_summary(outcomes: Sequence[Outcome]) -> None:
    """A row for each wheel, and under it what was checked, or what went wrong."""
    output = console()
    header, *rows = aligned(["cell", "torch", "wheel", "size", "time"], list(map(_row, outcomes)))
    output.print(Text("\n") + header)
    for outcome, row in zip(outcomes, rows, strict=True):
        output.print(row)
        for line in _details(outcome):
            output.print(Text("  ") + line)
        output.print()


def as_json(outcomes: Sequence[Outcome]) -> dict[str, object]:
    builds = []
    for outcome in outcomes:
        entry: dict[str, object] = {
            "cells": [cell.id for cell in outcome.cells],
            "ok": isinstance(outcome, Built),
            "seconds": round(outcome.seconds, 1),
        }
        if isinstance(outcome, Built):
            extension, *parent = map(asdict, outcome.delivery.records)
            entry |= extension | {"parent": parent[0] if parent else None}
            entry |= {"up_to_date": outcome.up_to_date, "install": _install_command(outcome)}
        else:
            entry |= {"error": outcome.error.as_json(), "log": str(outcome.log)}
        builds.append(entry)
    return {"builds": builds}


def _row(outcome: Outcome) -> list[str | Text]:
    first, *others = outcome.cells
    cells = ", ".join([first.id, *(cell.id.rpartition("-")[2] for cell in others)])
    wheel, size, time = Text("FAILED", "bold red"), "-", duration(outcome.seconds)
    if isinstance(outcome, Built):
        record = outcome.delivery.records[0]
        wheel, size = Text(record.file, "green"), decimal(record.size)
        time = "up to date" if outcome.up_to_date else time
    return [cells, str(first.torch), wheel, size, time]


def _details(outcome: Outcome) -> list[Text]:
    if not isinstance(outcome, Built):
        first, *rest = outcome.error.describe(log=os.path.relpath(outcome.log)).split("\n")
        return [Text(first, "red"), *map(Text, rest)]
    record, *parent = outcome.delivery.records
    labelled = [
        *(("parent", each.file, "") for each in parent),
        ("checked", "; ".join(record.checked), ""),
        *(("not checked", text, "yellow") for text in record.not_checked),
        *(("note", text, "yellow") for text in record.notes),
        ("install", _install_command(outcome), ""),
    ]
    return [
        Text.assemble((f"{label:13}", style or "dim"), text)
        for label, text, style in labelled
        if text
    ]


def _install_command(built: Built) -> str:
    files = shlex.join(f"dist/{record.file}" for record in built.delivery.records)
    return f"pip install {files} {built.delivery.pip_arguments}".rstrip()
