"""What the checks of one wheel come to, when several machines have made them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from torchwheel.plan import Check, Outcome


def merged(checks: Iterable[Check]) -> list[Check]:
    """A later run in the same place replaces an earlier one. Only a pass replaces a failure."""
    distinct = sorted(dict.fromkeys(checks), key=lambda check: check.time)
    return [old for old in distinct if not any(_replaces(new, old) for new in distinct)]


def _replaces(new: Check, old: Check) -> bool:
    if old.deferred:
        return (new.id, new.torch) == (old.id, old.torch) and not new.deferred
    is_same_place = (new.machine, new.environment) == (old.machine, old.environment)
    # A run that ended early did not get to see its GPU.
    is_rerun = is_same_place and old.gpu in {"", new.gpu} and new.id == old.id
    is_decisive = new.outcome != Outcome.NOT_RUN or old.outcome == Outcome.NOT_RUN
    return is_rerun and new.time > old.time and is_decisive


def failures(checks: Iterable[Check]) -> list[Check]:
    return [check for check in checks if check.outcome == Outcome.FAILED]


def passed_in_words(checks: Sequence[Check]) -> list[str]:
    """It says so where only an emulator has seen one pass."""
    passed = [check for check in checks if check.outcome == Outcome.PASSED]
    for_real = {check.subject for check in passed if not check.emulated}
    return [it.subject if it.subject in for_real else f"{it.subject} (emulated)" for it in passed]


def still_open(checks: Sequence[Check]) -> list[Check]:
    """Those that were not run in one place, and not made up for in another."""

    def run_of(check: Check) -> tuple[str, ...]:
        return check.machine, check.time, *check.environment

    not_run = [check for check in checks if check.outcome == Outcome.NOT_RUN]
    lacking = {(run_of(check), check.id, check.subject) for check in not_run}
    return [
        gap
        for gap in not_run
        if not any(
            (other.outcome, other.id, other.environment)
            == (Outcome.PASSED, gap.id, gap.environment)
            and (run_of(other), gap.id, gap.subject) not in lacking
            for other in checks
        )
    ]


def open_in_words(checks: Sequence[Check], torches: Sequence[str]) -> list[str]:
    """`torches` are those of a bundle. A gap that only some of them have names those."""
    gaps: defaultdict[str, set[str]] = defaultdict(set)
    for gap in (it for it in still_open(checks) if it.subject):
        gaps[f"{gap.subject} ({gap.reason})"].add(gap.torch)
    return [
        f"on torch {', '.join(it for it in torches if it in own)}: {text}"
        if own < {*torches}
        else text
        for text, own in gaps.items()
    ]


def awaited(checks: Sequence[Check], check_id: str) -> list[Check]:
    """What keeps a check from counting as passed, other than a failure."""
    own = [check for check in checks if check.id == check_id]
    gaps = still_open(own)
    if any(check.outcome != Outcome.NOT_RUN for check in own):
        return [gap for gap in gaps if not gap.optional]
    return gaps or [Check(check_id, Outcome.NOT_RUN)]


def where(check: Check) -> str:
    parts = {
        "machine": check.machine,
        "Python": check.python,
        "GPU": check.gpu,
        "at": check.time[:19],
    }
    return ", ".join(f"{name} {value}" for name, value in parts.items() if value)
