"""Work out a bump, whole, before any file is touched."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version

from torchwheel.errors import TorchwheelError, UsageError
from torchwheel.pins import reminders
from torchwheel.pins.availability import Indexes, Presence
from torchwheel.pins.check import is_overridden, matrix_in_words
from torchwheel.pins.companion_moves import CompanionMover, Outcome
from torchwheel.pins.document import Place, Remark
from torchwheel.pins.edits import Change, Edit, changes_from
from torchwheel.pins.inventory import Found, Survey
from torchwheel.pins.move import Move
from torchwheel.pins.spellings import Form
from torchwheel.plan.config import Target


@dataclass(frozen=True)
class Bump:
    """`unchecked` has, by target, why it is not known to have the release."""

    move: Move
    changes: list[Change]
    left: list[Remark]
    review: list[Remark]
    unchecked: dict[str, str]


def plan_bump(survey: Survey, move: Move, indexes: Indexes) -> Bump:
    """Raises if an index says that a moving target cannot have the release."""
    unchecked = _confirm(survey, move, indexes)
    companions = CompanionMover(move, indexes)
    torch_pins = _torch_pins_by_line(survey)
    edits, again = list(move.edits), list(reminders.overrides(survey, move))
    left: list[Remark] = []
    for found in survey.pins:
        pin = found.pin
        if survey.setting(found) == "overrides" or found.is_foreign:
            continue
        if pin.package == "torch":
            outcome = _follow_torch(survey, move, found)
        else:
            beside = torch_pins.get(_statement_of(found), [])
            outcome = _follow_companion(survey, companions, found, beside)
        if outcome.release and pin.spell(outcome.release) != pin.release and _is_hashed(found):
            outcome = Outcome(remark="its hashes would go stale; compile the file again")
        if outcome.release:
            edits.append(Edit(found.layout.document, pin.span, pin.spell(outcome.release)))
        if outcome.remark:
            remark = Remark(pin.place, f"{pin.quote}: {outcome.remark}")
            (again if outcome.release else left).append(remark)
    for sheet in survey.sheets.values():
        left += reminders.mentions(sheet, move)
        again += reminders.git_pins(sheet) if set(move.old.values()) != {move.new} else []
    return Bump(move, changes_from(edits), sorted(set(left)), sorted(set(again)), unchecked)


def _confirm(survey: Survey, move: Move, indexes: Indexes) -> dict[str, str]:
    new, config = move.new, survey.config
    moving = [target for target in config.targets if target.name in move.old]
    answers = {target.name: indexes.has_torch(target, new) for target in moving}
    absent, unknown = (
        {name: answer.reason for name, answer in answers.items() if answer.presence is presence}
        for presence in (Presence.ABSENT, Presence.UNKNOWN)
    )
    if (absent or unknown) and not indexes.exists(list(config.targets), new):
        # The default index has every final release, so its word counts for those out of reach.
        published = indexes.published() or []
        if not unknown or (published and not new.is_prerelease):
            newest = ", ".join(map(str, published[-3:]))
            raise UsageError(
                f"no index has torch {new}, so nothing was changed",
                evidence="\n".join(f"{name}: {a.reason}" for name, a in answers.items()),
                fix="check the number" + (f"; the newest releases are {newest}" if newest else ""),
            )
    if absent:
        raise TorchwheelError(
            f"torch {new} is not there for {', '.join(absent)}, so nothing was changed",
            evidence="\n".join(f"{name}: {reason}" for name, reason in absent.items()),
            fix="; ".join(_ways_out(survey, t) for t in moving if t.name in absent)
            + "; then bump again",
        )
    return unknown


def _ways_out(survey: Survey, target: Target) -> str:
    quoted = ", ".join(f'"{release}"' for release in target.torch)
    value = quoted if len(target.torch) == 1 else f"[{quoted}]"
    table = f"[{survey.config.prefix}targets.{target.name}]"
    keep = f"keep {target.name} where it is with torch = {value} under {table}"
    return f"{keep}, or drop it by deleting that table"


def _follow_torch(survey: Survey, move: Move, found: Found) -> Outcome:
    pin, owners = found.pin, survey.targets_of(found)
    follows = pin.form is not Form.RANGE and any(map(pin.admits, move.leaving(owners)))
    keepers = [target.name for target in owners if any(map(pin.admits, move.staying([target])))]
    if follows and not keepers:
        # ~=2.13.0 can stay for 2.13.2, unless it spells the very release that is left.
        may_stay = pin.admits(move.new) and Version(pin.release) not in move.leaving(owners)
        return Outcome(None if may_stay else move.new)
    if pin.admits(move.new):
        return Outcome()
    if follows:
        return Outcome(remark=f"it may be for {', '.join(keepers)}, where that release stays")
    if not owners and pin.form is not Form.RANGE and any(map(pin.admits, move.old.values())):
        return Outcome(remark=f"it is for {', '.join(found.claim.words)}, which is not a target")
    if keepers or not move.leaving(owners):
        return Outcome()
    stale = f"it followed no target ({matrix_in_words(owners)})"
    return Outcome(remark=f"the range excludes {move.new}" if pin.form is Form.RANGE else stale)


def _follow_companion(
    survey: Survey, mover: CompanionMover, found: Found, beside: Sequence[Found]
) -> Outcome:
    pin, owners = found.pin, survey.targets_of(found)
    if len(beside) == 1:  # the torch that it is installed with tells whose it is
        owners = [t for t in owners if any(map(beside[0].pin.admits, t.torch))] or owners
    if pin.form is Form.RANGE or not mover.move.leaving(owners):
        return Outcome()
    if is_overridden(pin, owners):
        return Outcome(remark="it repeats an override")
    return mover.outcome(pin, owners)


def _torch_pins_by_line(survey: Survey) -> dict[Place, list[Found]]:
    pins: dict[Place, list[Found]] = {}
    for found in survey.pins:
        if found.pin.package == "torch" and found.pin.form is not Form.RANGE:
            pins.setdefault(_statement_of(found), []).append(found)
    return pins


def _statement_of(found: Found) -> Place:
    return Place(found.pin.place.file, found.statement.start + 1)


def _is_hashed(found: Found) -> bool:
    row = found.pin.place.line - 1
    return "--hash" in found.layout.joined(range(row, min(row + 2, found.statement.stop)))
