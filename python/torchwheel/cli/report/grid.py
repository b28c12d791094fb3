"""The grid of cells by checks."""

import enum
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from torchwheel.build import outcomes
from torchwheel.build.result import Result
from torchwheel.cli.report.scopes import patterns_for
from torchwheel.plan import Cell, Check, CheckId, Outcome, checks_of

_MOST_ROWS = 8  # with more cells, those that fared alike share a row


class Mark(enum.StrEnum):
    """What became of one check on one cell."""

    PASSED = "ok"
    EMULATED = "emu"
    PARTLY = "part"
    NOT_RUN = "skip"
    FAILED = "FAIL"
    DOES_NOT_APPLY = "-"


_STYLES = {Mark.PASSED: "green", Mark.FAILED: "bold red", Mark.DOES_NOT_APPLY: "dim"}
_BEFORE, _BETWEEN = "FAILED before its checks", "FAILED between its checks"
_UNMERGED = "compiled; the bundle is not merged yet"

_Fate = str | tuple[Mark, ...]  # why nothing was checked, or a mark for each CheckId


@dataclass(frozen=True)
class _Row:
    name: str
    fate: _Fate


def grid(results: Sequence[Result], width: int, *, in_full: bool) -> list[Text]:
    fates = {cell.id: _fate(cell, result) for result in results for cell in result.cells}
    cells = [cell for result in results for cell in result.cells]
    if in_full or len(cells) <= _MOST_ROWS:
        rows = [_Row(name, fate) for name, fate in fates.items()]
    else:
        rows = _shared_rows(cells, fates)
    marked = [row.fate for row in rows if not isinstance(row.fate, str)]
    if not marked:
        return []
    columns = {
        at: check
        for at, check in enumerate(CheckId)
        if any(marks[at] is not Mark.DOES_NOT_APPLY for marks in marked)
    }
    first = max(len(row.name) for row in rows)
    sizes = {at: max(len(check), *(len(it[at]) for it in marked)) for at, check in columns.items()}
    gap = "  " if first + sum(sizes.values()) + 2 * len(sizes) <= width else " "
    titles = ["cell".ljust(first), *(check.ljust(sizes[at]) for at, check in columns.items())]
    lines = [Text(gap.join(titles), "bold")]
    for row in rows:
        if isinstance(row.fate, str):
            items = [Text(row.fate, "yellow" if row.fate == _UNMERGED else "bold red")]
        else:
            own = ((row.fate[at], size) for at, size in sizes.items())
            items = [Text(mark.ljust(size), _STYLES.get(mark, "yellow")) for mark, size in own]
        lines.append(Text(gap).join([Text(row.name.ljust(first)), *items]))
    for line in lines:
        line.rstrip()
    return lines


def _shared_rows(cells: Sequence[Cell], fates: dict[str, _Fate]) -> list[_Row]:
    """A row never spans targets. It spans torch releases only if they would not fit otherwise."""
    rows: list[_Row] = []
    for pattern_of in (_all_pythons, _whole_target):
        groups: dict[str, list[Cell]] = {}
        for cell in cells:
            groups.setdefault(pattern_of(cell), []).append(cell)
        rows = [row for name, own in groups.items() for row in _rows_of(name, own, cells, fates)]
        if len(rows) <= _MOST_ROWS:
            break
    return rows


def _all_pythons(cell: Cell) -> str:
    return cell.id_for("*")


def _whole_target(cell: Cell) -> str:
    return f"{cell.target.name}-torch*"


def _rows_of(
    name: str, cells: Sequence[Cell], every: Sequence[Cell], fates: dict[str, _Fate]
) -> Iterator[_Row]:
    """First the cells that fared as most did, and then the exceptions."""
    for rank, (fate, count) in enumerate(Counter(fates[it.id] for it in cells).most_common()):
        own = [cell for cell in cells if fates[cell.id] == fate]
        patterns = patterns_for(own, every, within_a_target=True)
        if count == len(cells) > 1:
            yield _Row(f"{name} ({count})", fate)
        elif rank == 0 and len(patterns) > 1:
            yield _Row(f"{name} ({count} of {len(cells)})", fate)
        else:
            yield from (_Row(_with_count(pattern, own), fate) for pattern in patterns)


def _with_count(pattern: str, cells: Sequence[Cell]) -> str:
    count = sum(cell.matches(pattern) for cell in cells)
    return f"{pattern} ({count})" if count > 1 else pattern


def _fate(cell: Cell, result: Result) -> _Fate:
    if result.current.is_part and not result.error:
        return _UNMERGED
    checks = result.checks if result.error else result.records[0].checks
    if result.error and all(check.outcome == Outcome.NOT_RUN for check in checks):
        return _BEFORE
    if result.error and cell.id == result.current.id and not outcomes.failures(checks):
        return _BETWEEN
    if result.error and result.records:  # `test` repeats only some of the checks
        checks = result.records[0].checks
    own = [check for check in checks if check.concerns(cell) or check.id == CheckId.FLOOR]
    applying, per_python = (checks_of(cell, with_shared=it) for it in (True, False))
    marks = []
    for each in CheckId:
        made = [it for it in own if it.id == each]
        made = [it for it in made if it.python == cell.python or each not in per_python]
        marks.append(_mark(made) if made or each in applying else Mark.DOES_NOT_APPLY)
    return tuple(marks)


def _mark(checks: Sequence[Check]) -> Mark:
    if outcomes.failures(checks):
        return Mark.FAILED
    if not (passed := [check for check in checks if check.outcome == Outcome.PASSED]):
        return Mark.NOT_RUN
    if all(check.emulated for check in passed):
        return Mark.EMULATED
    return Mark.PARTLY if outcomes.still_open(checks) else Mark.PASSED
