"""The summary of a build."""

import os
import shlex
from collections.abc import Sequence

from rich.filesize import decimal
from rich.text import Text

from torchwheel.build.matrix import Built, Result
from torchwheel.cli.report.terminal import aligned, console, duration


def print_summary(results: Sequence[Result]) -> None:
    """A row for each wheel, and under it what was checked, or what went wrong."""
    output = console()
    header, *rows = aligned(["cell", "torch", "wheel", "size", "time"], list(map(_row, results)))
    output.print(Text("\n") + header)
    for result, row in zip(results, rows, strict=True):
        output.print(row)
        for line in _details(result):
            output.print(Text("  ") + line)
        output.print()


def as_json(results: Sequence[Result]) -> dict[str, object]:
    builds = []
    for result in results:
        entry: dict[str, object] = {
            "cells": [cell.id for cell in result.cells],
            "ok": isinstance(result, Built),
            "seconds": round(result.seconds, 1),
        }
        if isinstance(result, Built):
            extension, *parent = (record.as_json() for record in result.delivery.records)
            entry |= extension | {"parent": parent[0] if parent else None}
            entry |= {"up_to_date": result.up_to_date, "install": _install_command(result)}
        else:
            entry |= {"error": result.error.as_json(), "log": str(result.log)}
            entry["checks"] = [check.as_json() for check in result.checks]
        builds.append(entry)
    return {"builds": builds}


def _row(result: Result) -> list[str | Text]:
    first, *others = result.cells
    cells = ", ".join([first.id, *(cell.id.rpartition("-")[2] for cell in others)])
    wheel, size, time = Text("FAILED", "bold red"), "-", duration(result.seconds)
    if isinstance(result, Built):
        record = result.delivery.records[0]
        wheel, size = Text(record.file, "green"), decimal(record.size)
        time = "up to date" if result.up_to_date else time
    return [cells, str(first.torch), wheel, size, time]


def _details(result: Result) -> list[Text]:
    if not isinstance(result, Built):
        first, *rest = result.error.describe(log=os.path.relpath(result.log)).split("\n")
        return [Text(first, "red"), *map(Text, rest)]
    record, *parent = result.delivery.records
    labelled = [
        *(("parent", each.file, "") for each in parent),
        ("checked", "; ".join(record.checked), ""),
        *(("not checked", text, "yellow") for text in record.not_checked),
        *(("note", text, "yellow") for text in record.notes),
        ("install", _install_command(result), ""),
    ]
    return [
        Text.assemble((f"{label:13}", style or "dim"), text)
        for label, text, style in labelled
        if text
    ]


def _install_command(built: Built) -> str:
    files = shlex.join(f"dist/{record.file}" for record in built.delivery.records)
    return f"pip install {files} {built.delivery.pip_arguments}".rstrip()
