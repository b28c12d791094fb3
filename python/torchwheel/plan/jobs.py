"""Cells as the jobs of a CI run: one for each compilation, or fewer and of even length.

A job builds and checks all of its cells, however many compilations that turns out to take. So a
wrong guess, at a wheel's Pythons or at its time, costs nothing but time.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

from torchwheel.plan.cells import Cell
from torchwheel.plan.history import Seen
from torchwheel.plan.python_tags import expected_tags

_T = TypeVar("_T")
_SLACK = 1.1  # how much longer the longest job may be, to keep a torch build on one runner


@dataclass(frozen=True)
class Job:
    """If no time at all is recorded, each compilation counts as one second."""

    cells: tuple[Cell, ...]
    seconds: float


def jobs_of(cells: Sequence[Cell], history: Mapping[str, Seen]) -> list[Job]:
    """One for each compilation that is expected."""
    groups = _grouped(cells, lambda cell: cell.group)
    shared = [own for group in groups for own in _sharing_a_wheel(group, history)]
    timed = [seen for seen in history.values() if seen.seconds]
    has_gpu = {cell.target.name: cell.accelerator.has_gpu for cell in cells}

    def seconds_of(cell: Cell) -> float:
        if cell.id in history and history[cell.id].seconds:
            return history[cell.id].seconds
        alike = (
            [it for it in timed if it.target == cell.target.name]
            or [it for it in timed if has_gpu.get(it.target) == cell.accelerator.has_gpu]
            or timed
        )
        return median(it.seconds for it in alike) if alike else 1

    return [Job(own, seconds_of(own[0])) for own in shared]


def merged(jobs: Sequence[Job], most: int, kind_of: Callable[[Cell], Hashable]) -> list[Job]:
    """At most that many, each of one kind, in the order of their cells. No kind gets none."""
    kinds = _grouped(jobs, lambda job: kind_of(job.cells[0]))
    shares = [1] * len(kinds)
    lengths = [_longest(_spread(own, 1)) for own in kinds]
    for _ in range(min(most, len(jobs)) - len(kinds)):
        with_room = (n for n, own in enumerate(kinds) if shares[n] < len(own))
        slowest = max(with_room, key=lengths.__getitem__)
        shares[slowest] += 1
        lengths[slowest] = _longest(_spread(kinds[slowest], shares[slowest]))
    order = {cell.id: n for n, cell in enumerate(cell for job in jobs for cell in job.cells)}
    result = [
        Job(tuple(sorted(job.cells, key=lambda cell: order[cell.id])), job.seconds)
        for own, share in zip(kinds, shares, strict=True)
        for job in _spread_by_torch(own, share)
    ]
    return sorted(result, key=lambda job: order[job.cells[0].id])


def behind_sdists(cells: Sequence[Cell]) -> set[str]:
    """The cell whose compile a release repeats to try an sdist, for each distribution name."""
    wanted = sorted((it for it in cells if it.target.sdist), key=sdist_rank)
    names = _grouped(wanted, lambda cell: cell.distribution or cell.suffix)
    return {own[0].bundled[-1].id for own in names}


def sdist_rank(cell: Cell) -> tuple[bool, bool]:
    """The first of a name gives it its sdist: one for PyPI, and then one that needs no emulator."""
    return cell.target.destination != "pypi", cell.is_cross


def _sharing_a_wheel(
    group: Sequence[Cell], history: Mapping[str, Seen]
) -> Iterator[tuple[Cell, ...]]:
    """As a build goes: for the oldest Python that has no wheel yet, until every one has."""
    while group:
        first, tags = group[0], expected_tags(group[0], history)
        served = [it for it in group if it.platform.installs(tags, it.python)]
        own = served if served and served[0] is first else [first]
        yield tuple(own)
        group = [cell for cell in group if not any(cell is it for it in own)]


def _spread_by_torch(jobs: Sequence[Job], count: int) -> list[Job]:
    """Each torch build takes gigabytes on each runner, so split as few as evenness allows."""
    finest = _spread(jobs, count)
    longest, fullest = _longest(finest) * _SLACK, _fullest(finest)
    builds = _grouped(jobs, lambda job: (job.cells[0].torch, job.cells[0].platform.machine))
    pieces = [_spread(own, 1) for own in builds]
    while divisible := [n for n, own in enumerate(builds) if len(pieces[n]) < len(own)]:
        spread = _spread([piece for own in pieces for piece in own], count)
        if len(spread) == count and _longest(spread) <= longest and _fullest(spread) <= fullest:
            return spread
        split = max(divisible, key=lambda n: _longest(pieces[n]))
        pieces[split] = _spread(builds[split], len(pieces[split]) + 1)
    return finest


def _spread(jobs: Sequence[Job], count: int) -> list[Job]:
    """The longest first, each to the runner with the least to do. On a tie, GPU builds go first."""
    runners: list[list[Cell]] = [[] for _ in jobs[:count]]
    loads = [(0.0, n) for n in range(len(runners))]
    for job in sorted(jobs, key=lambda it: (-it.seconds, not it.cells[0].accelerator.has_gpu)):
        load, n = loads[0]
        runners[n] += job.cells
        heapq.heapreplace(loads, (load + job.seconds, n))
    return [Job(tuple(runners[n]), load) for load, n in loads]


def _longest(jobs: Iterable[Job]) -> float:
    return max(job.seconds for job in jobs)


def _fullest(jobs: Iterable[Job]) -> int:
    """The most GPU builds of torch on one runner's disk."""
    return max(len({it.torch for it in job.cells if it.accelerator.has_gpu}) for job in jobs)


def _grouped(items: Iterable[_T], key: Callable[[_T], Hashable]) -> list[list[_T]]:
    groups: defaultdict[Hashable, list[_T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return [*groups.values()]
