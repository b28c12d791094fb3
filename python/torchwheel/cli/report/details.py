"""All that there is to say of one wheel."""

import shlex
from collections import defaultdict

from rich.filesize import decimal

from torchwheel.build import outcomes
from torchwheel.build.load.pace import Pace
from torchwheel.build.records import Record
from torchwheel.build.result import Result
from torchwheel.findings.render import Line
from torchwheel.plan import Operators
from torchwheel.release import emulated
from torchwheel.wording import abridged

_NAMES_SHOWN = 8
_SLOWEST = 3
_WORTH_EXPLAINING = 10  # seconds


def labelled(label: str, text: str, style: str = "dim") -> Line:
    return Line(1, f"{label:12}", text, style, is_prose=True)


def of_result(result: Result) -> list[Line]:
    record, *parent = result.records
    torch = ", ".join(dict.fromkeys(str(cell.torch) for cell in result.cells))
    time = "up to date" if result.up_to_date else f"in {duration(result.seconds)}"
    name = ", ".join(_names(result)) + ":"
    facts = f"{decimal(record.size)} for torch {torch}, {time}"
    lines = [Line(0, name, facts, "bold", is_prose=True)]
    if result.current.is_part:
        return [*lines, *compiled(result), waiting(result)]
    lines += [labelled("wheel", record.file), *compiled(result), *_changed(record)]
    for each in parent:
        lines += [labelled("parent", each.file), *_changed(each, "in the parent package: ")]
    if record.operators is not None:
        lines.append(labelled("operators", in_brief(record.operators)))
    lines += [labelled("checked", "; ".join(record.checked)), *_caveats(record)]
    return [*lines, install(result)]


def of_file(record: Record) -> list[Line]:
    """In a release. A parent was checked with its extension, whose record has the same caveats."""
    revision = f", from commit {record.revision[:10]}" if record.revision else ""
    lines = [Line(0, text=f"{record.file} ({decimal(record.size)}{revision})", is_prose=True)]
    if text := emulated.in_words(record):
        lines.append(labelled("emulated", text, "yellow"))
    return [*lines, *_changed(record), *([] if record.role == "parent" else _caveats(record))]


def _names(result: Result) -> list[str]:
    if len(result.cells) == 1:
        return [result.cells[0].id]
    first = result.cells[0]
    name = first.id.replace(f"torch{first.torch.release}", "torch*") if first.parts else first.id
    others = (cell.python_tag for cell in result.cells if cell.python != first.python)
    return [name, *dict.fromkeys(others)]


def waiting(result: Result) -> Line:
    awaited = ", ".join(cell.id for cell in result.awaited)
    text = f"{awaited}; once those are compiled too, the bundle is merged and checked"
    return labelled("waits for", text, "yellow")


def install(result: Result) -> Line:
    return labelled("install", install_command(result), "bold")._replace(is_prose=False)


def gaps_of(record: Record) -> list[str]:
    """What was not checked, each after the id of its check if it has one."""
    gaps = [
        f"{check_id}: {text}"
        for check_id in dict.fromkeys(check.id for check in record.checks)
        for text in outcomes.open_in_words(
            [it for it in record.checks if it.id == check_id], record.bundle
        )
    ]
    # An older record has only words, and so has what `release` adds of the set as a whole.
    with_ids = outcomes.open_in_words(record.checks, record.bundle)
    return gaps + [text for text in record.not_checked if text not in with_ids]


def _caveats(record: Record) -> list[Line]:
    lines = [labelled("not checked", text, "yellow") for text in gaps_of(record)]
    return lines + [labelled("note", text, "yellow") for text in record.notes]


def _changed(record: Record, where: str = "") -> list[Line]:
    text = "; ".join(map(str, record.changes))
    return [labelled("changed", where + text)] if text else []


def compiled(result: Result) -> list[Line]:
    """Only of a compile that took long enough for anyone to ask why."""
    record = result.records[0]
    if result.up_to_date or not record.compile or record.compile_seconds < _WORTH_EXPLAINING:
        return []
    usage, missed = record.compile, sum(record.compile.misses.values())
    facts = [f"in {duration(record.compile_seconds)}, {Pace(usage.jobs, usage.threads)}"]
    if usage.peak_memory:
        facts.append(f"up to {decimal(usage.peak_memory)} of memory for one file")
    if usage.hits or missed:
        reasons = ", ".join(f"{number}: {why}" for why, number in usage.misses.items() if why)
        facts.append(f"the cache had {usage.hits} of {usage.hits + missed}")
        facts[-1] += f" ({reasons})" if reasons else ""
    slowest = ", ".join(f"{it.file} {duration(it.seconds)}" for it in usage.slowest[:_SLOWEST])
    return [
        labelled("compiled", "; ".join(facts)),
        *([labelled("slowest", slowest)] if slowest else []),
    ]


def duration(total: float) -> str:
    minutes, seconds = divmod(round(total), 60)
    return f"{minutes}m{seconds:02}s" if minutes else f"{total:.1f}s"


def in_brief(operators: Operators) -> str:
    """Grouped by their devices, the largest group first."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for name, devices in operators.items():
        groups[", ".join(devices) or "no kernel"].append(name)
    parts = [
        f"{abridged(names, max(2, _NAMES_SHOWN // len(groups)))} ({devices})"
        for devices, names in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
    return f"{len(operators)}: {'; '.join(parts)}" if parts else "none registered with torch"


def install_command(built: Result) -> str:
    files = shlex.join(f"dist/{record.file}" for record in built.records)
    torch = built.pip_arguments if any(it.requires_torch for it in built.records) else ""
    return f"pip install {files} {torch}".rstrip()
