"""Many wheels on one screen: what they have in common is said once."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich.filesize import decimal

from torchwheel.build.records import Record
from torchwheel.build.result import Result
from torchwheel.cli.report import details
from torchwheel.cli.report.details import labelled
from torchwheel.cli.report.scopes import patterns_for
from torchwheel.findings.render import Line
from torchwheel.plan import Cell
from torchwheel.release import emulated
from torchwheel.wording import abridged, counted

_MOST_VALUES = 2  # of one field of the metadata
_MORE = "--all shows each"


def of_results(results: Sequence[Result], cells: Sequence[Cell]) -> list[Line]:
    """Those that passed. The install command is of the wheel that is likeliest to run here."""
    whole = [result for result in results if not result.current.is_part]
    files = [*{record.file: record for it in whole for record in it.records}.values()]
    fresh = [result for result in results if not result.up_to_date]
    kept = {result.records[0].file for result in whole if result.up_to_date}
    facts = [f"{len(kept)} up to date"] if kept else []
    if fresh:
        facts.append(f"the slowest took {details.duration(max(it.seconds for it in fresh))}")
    lines = [_title(files, "wheel", facts), *_names(files)] if files else []
    if slow := [result for result in fresh if details.compiled(result)]:
        slowest = max(slow, key=lambda result: result.records[0].compile_seconds)
        first, *rest = details.compiled(slowest)
        lines += [first._replace(text=f"{slowest.cells[0].id} {first.text}"), *rest]
    lines += [*_changes(files), *_shared("operators", _operators, files, cells, "dim")]
    lines += _caveats(files, cells)
    lines += dict.fromkeys(details.waiting(it) for it in results if it.current.is_part)
    return [*lines, details.install(max(whole, key=_likelihood))] if whole else lines


def of_files(files: Sequence[Record], cells: Sequence[Cell]) -> list[Line]:
    commits = dict.fromkeys(it.revision[:10] for it in files if it.revision)
    facts = [f"from commit {', '.join(commits)}"] if commits else []
    lines = [_title(files, "file", facts), *_names(files), *_changes(files)]
    lines += _shared("emulated", lambda it: filter(None, [emulated.in_words(it)]), files, cells)
    return [*lines, *_caveats(files, cells)]


def _title(files: Sequence[Record], noun: str, facts: Sequence[str]) -> Line:
    text = ", ".join([decimal(sum(it.size for it in files)), *facts])
    title = f"{counted(len(files), noun)} in dist/:"
    return Line(0, title, f"{text} ({_MORE})", "bold", is_prose=True)


def _names(files: Sequence[Record]) -> Iterator[Line]:
    """As patterns, with a star for each part of the name that differs."""
    groups: dict[tuple[str, int], list[list[str]]] = {}
    for record in files:
        parts = record.file.split("-")
        groups.setdefault((record.role, len(parts)), []).append(parts)
    for (role, _), names in groups.items():
        pattern = "-".join(map(_covering, zip(*names, strict=True)))
        label = "wheels" if role == "extension" else role
        yield labelled(label, pattern + (f" ({len(names)})" if len(groups) > 1 else ""))


def _covering(words: Sequence[str]) -> str:
    """Such as demo_* for demo_cpu and demo_cu130."""
    first = words[0]
    if len(set(words)) == 1:
        return first
    ends = (at + 1 for at, mark in enumerate(first) if mark in "_+")
    shared = [first[:end] for end in ends if all(it.startswith(first[:end]) for it in words)]
    return max(shared, default="") + "*" + (".whl" if first.endswith(".whl") else "")


def _changes(files: Sequence[Record]) -> Iterator[Line]:
    """Each field once, with the values that it has got."""
    for role, where in (("extension", ""), ("parent", "in the parent package: ")):
        fields: dict[str, dict[str, None]] = {}
        for change in (it for record in files if record.role == role for it in record.changes):
            old, arrow, new = str(change).partition(" -> ")
            fields.setdefault(old + arrow, {})[new] = None
        if texts := [old + abridged(new, _MOST_VALUES) for old, new in fields.items()]:
            yield labelled("changed", where + "; ".join(texts))


def _operators(record: Record) -> list[str]:
    return [] if record.operators is None else [details.in_brief(record.operators)]


def _caveats(files: Sequence[Record], cells: Sequence[Cell]) -> list[Line]:
    """A parent was checked with its extension, whose record has the same caveats."""
    own = [record for record in files if record.role != "parent"]
    gaps = _shared("not checked", details.gaps_of, own, cells)
    return [*gaps, *_shared("note", lambda record: record.notes, own, cells)]


def _shared(
    label: str,
    texts_of: Callable[[Record], Iterable[str]],
    files: Sequence[Record],
    cells: Sequence[Cell],
    style: str = "yellow",
) -> Iterator[Line]:
    """Each text once. One that only some wheels have names their cells."""
    having: dict[str, list[tuple[str, Record]]] = {}
    for record in files:
        for text in texts_of(record):
            having.setdefault(_for_any_wheel(text, record), []).append((text, record))
    every = {name for record in files for name in record.cells}
    for general, found in having.items():
        texts, records = zip(*found, strict=True)
        text = texts[0] if len(set(texts)) == 1 else general
        names = {name for record in records for name in record.cells}
        scope = ", ".join(patterns_for((it for it in cells if it.id in names), cells))
        if all(record.role == "sdist" for record in records):
            scope = abridged((record.file for record in records), _MOST_VALUES)
        elif names >= every:
            scope = ""
        yield labelled(label, f"{text}, in {scope}" if scope else text, style)


def _for_any_wheel(text: str, record: Record) -> str:
    """With a star for what only tells which wheel it is."""
    release, plus, variant = record.torch.partition("+")
    for own in (record.file.removesuffix(".whl"), *record.cells):
        text = text.replace(own, "*")
    text = re.sub(rf"(?<=torch[ =])(=?){re.escape(release)}(?![.\d]*\d)", r"\1*", text)
    return text.replace(plus + variant, "+*") if plus else text


def _likelihood(result: Result) -> tuple[object, ...]:
    here = "{}.{}".format(*sys.version_info)
    return max(
        (not it.is_cross, it.python == here, not it.accelerator.has_gpu, it.torch.release)
        for it in result.cells
    )
