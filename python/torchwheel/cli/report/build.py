"""The summary of a build."""

import os
import shlex
from collections import defaultdict
from collections.abc import Sequence

from rich.filesize import decimal
from rich.text import Text

from torchwheel.build.load.pace import Pace
from torchwheel.build.records import Record
from torchwheel.build.result import Result
from torchwheel.cli.report.terminal import print_table
from torchwheel.plan import Operators
from torchwheel.wording import abridged

_NAMES_SHOWN = 8
_SLOWEST = 3
_WORTH_EXPLAINING = 10  # seconds


def print_summary(results: Sequence[Result]) -> None:
    """A row for each wheel, and under it what was checked, or what went wrong."""
    header = ["cell", "torch", "wheel", "size", "time"]
    print_table(header, list(map(_row, results)), map(_details, results))


def in_a_release(record: Record) -> list[Text]:
    """A parent was checked with its extension, whose record has the same caveats."""
    return [*_changed(record), *([] if record.role == "parent" else _caveats(record))]


def _caveats(record: Record) -> list[Text]:
    """What was not checked, and the notes."""
    lines = [_labelled("not checked", text, "yellow") for text in record.not_checked]
    return lines + [_labelled("note", text, "yellow") for text in record.notes]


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
            entry |= {"up_to_date": result.up_to_date, "install": _install_command(result)}
        else:
            entry |= {"error": result.error.as_json(), "log": result.log and str(result.log)}
            entry["checks"] = [check.as_json() for check in result.checks]
        builds.append(entry)
    return {"builds": builds}


def _row(result: Result) -> list[str | Text]:
    first, *others = result.cells
    pythons = dict.fromkeys(cell.python_tag for cell in others if cell.python != first.python)
    is_bundle = bool(first.parts) and len(result.cells) > 1 and not result.error
    first = result.current if first.parts and result.error else first
    cells = ", ".join(
        [first.id.replace(str(first.torch.release), "*") if is_bundle else first.id, *pythons]
    )
    torch = ", ".join(str(cell.torch) for cell in (first.bundled if is_bundle else [first]))
    time = _duration(result.seconds)
    wheel, size = Text("FAILED", "bold red"), "-"
    if not result.error:
        record = result.records[0]
        wheel = Text("a part of the bundle") if first.is_part else Text(record.file, "green")
        size = decimal(record.size)
        time = "up to date" if result.up_to_date else time
    return [cells, torch, wheel, size, time]


def _details(result: Result) -> list[Text]:
    if result.error:
        log = os.path.relpath(result.log) if result.log else ""
        first, *rest = result.error.describe(log=log).split("\n")
        notes = [Text(f"    note:  {text}", "yellow") for text in dict.fromkeys(result.notes)]
        return [Text(f"  {first}", "red"), *(Text(f"  {line}") for line in rest), *notes]
    if result.current.is_part:
        awaited = ", ".join(cell.id for cell in result.awaited)
        text = f"{awaited}; once those are compiled too, the bundle is merged and checked"
        return [*_compiled(result), _labelled("waits for", text, "yellow")]
    record, *parent = result.records
    lines = [*_compiled(result), *_changed(record)]
    for each in parent:
        lines += [_labelled("parent", each.file), *_changed(each, "in the parent: ")]
    if record.operators is not None:
        lines.append(_labelled("operators", _in_brief(record.operators)))
    lines += [_labelled("checked", "; ".join(record.checked)), *_caveats(record)]
    return [*lines, _labelled("install", _install_command(result))]


def _compiled(result: Result) -> list[Text]:
    """Only of a compile that took long enough for anyone to ask why."""
    record = result.records[0]
    if result.up_to_date or not record.compile or record.compile_seconds < _WORTH_EXPLAINING:
        return []
    usage, missed = record.compile, sum(record.compile.misses.values())
    facts = [f"in {_duration(record.compile_seconds)}, {Pace(usage.jobs, usage.threads)}"]
    if usage.peak_memory:
        facts.append(f"the hungriest file took {decimal(usage.peak_memory)}")
    if usage.hits or missed:
        reasons = ", ".join(f"{number}: {why}" for why, number in usage.misses.items() if why)
        facts.append(f"the cache had {usage.hits} of {usage.hits + missed}")
        facts[-1] += f" ({reasons})" if reasons else ""
    slowest = ", ".join(f"{it.file} {_duration(it.seconds)}" for it in usage.slowest[:_SLOWEST])
    return [
        _labelled("compiled", "; ".join(facts)),
        *([_labelled("slowest", slowest)] if slowest else []),
    ]


def _duration(total: float) -> str:
    minutes, seconds = divmod(round(total), 60)
    return f"{minutes}m{seconds:02}s" if minutes else f"{total:.1f}s"


def _changed(record: Record, where: str = "") -> list[Text]:
    text = "; ".join(map(str, record.changes))
    return [_labelled("changed", where + text)] if text else []


def _in_brief(operators: Operators) -> str:
    """Grouped by their devices, the largest group first."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for name, devices in operators.items():
        groups[", ".join(devices) or "no kernel"].append(name)
    parts = [
        f"{abridged(names, max(2, _NAMES_SHOWN // len(groups)))} ({devices})"
        for devices, names in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
    return f"{len(operators)}: {'; '.join(parts)}" if parts else "none"


def _labelled(label: str, text: str, style: str = "dim") -> Text:
    return Text.assemble((f"  {label:13}", style), text)


def _install_command(built: Result) -> str:
    files = shlex.join(f"dist/{record.file}" for record in built.records)
    torch = built.pip_arguments if any(it.requires_torch for it in built.records) else ""
    return f"pip install {files} {torch}".rstrip()
