"""Work out a bump, whole, before any file is touched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from torchwheel.errors import TorchwheelError, UsageError
from torchwheel.findings import Finding, in_order
from torchwheel.indexes.settings import UnreachableError
from torchwheel.indexes.sources import UnavailableError
from torchwheel.pins import compatibility
from torchwheel.pins.bump import places, pypi, reminders, widening
from torchwheel.pins.bump.availability import Indexes
from torchwheel.pins.bump.companion_moves import CompanionMover, Decision
from torchwheel.pins.bump.config_edits import torch_setting
from torchwheel.pins.bump.edits import Edit, applied
from torchwheel.pins.bump.move import Move
from torchwheel.pins.check import matrix_in_words
from torchwheel.pins.reading import generated
from torchwheel.pins.reading.document import Document
from torchwheel.pins.reading.inventory import Inventory, OwnedPin, PinFile
from torchwheel.pins.reading.owners import variant_of
from torchwheel.pins.reading.spellings import Form
from torchwheel.plan import Cell, Target


@dataclass(frozen=True)
class Bump:
    """`unchecked` has, by target, why it is not known to have the release."""

    move: Move
    changes: dict[Document, str]
    left: list[Finding]
    reminders: list[Finding]
    unchecked: dict[str, str]


def plan_bump(inventory: Inventory, move: Move, indexes: Indexes) -> Bump:
    """Raises if an index says that a moving target cannot have the release."""
    inventory, edits = pypi.with_its_variant(inventory, move, indexes)
    unchecked = _confirm(inventory, move, indexes)
    cells = [*_new_cells(inventory, move)]
    respelled = [*widening.respell(inventory, move, cells, indexes)]
    edits += [*move.edits, *(edit for _, edit in respelled)]
    again = [*reminders.overrides(inventory, move), *reminders.locks(inventory.config, cells)]
    if not move.old:
        again += reminders.recompiled(inventory, [found for found, _ in respelled])
    settled = {(found.pin.document, found.pin.span) for found, _ in respelled}
    left = list(inventory.unreadable)
    mover = CompanionMover(move, indexes)
    for pin_file in inventory.pin_files.values():
        decisions = _decide(inventory, mover, pin_file, cells)
        decisions = [(f, it) for f, it in decisions if (f.pin.document, f.pin.span) not in settled]
        if advice := generated.how_to_regenerate(pin_file.layout.document):
            stale = [found.pin for found, it in decisions if it.changes(found.pin) or it.is_stuck]
            left += [pin.finding(f"{pin.quote}: {advice}") for pin in stale[:1]]
            continue
        for found, decision in places.together(decisions, pin_file, move.new):
            pin = found.pin
            if decision.release:
                edits.append(Edit(pin.document, pin.span, pin.spell(decision.release)))
            if decision.remark:
                remark = pin.finding(f"{pin.quote}: {decision.remark}")
                (again if decision.release else left).append(remark)
    for pin_file in inventory.pin_files.values():
        left += reminders.mentions(pin_file, move, inventory.config)
        left += reminders.own_tritons(pin_file, move, inventory.config)
        again += reminders.git_pins(pin_file) if move.gaining(inventory.config.targets) else []
    return Bump(move, applied(edits), in_order(left), in_order(again), unchecked)


def _new_cells(inventory: Inventory, move: Move) -> Iterator[Cell]:
    chosen = {it.name: it for it in inventory.config.targets if it.name in move.after}
    for model in inventory.every_cell:
        target = chosen.get(model.target.name)
        if target and not move.is_drop_for(target):
            cell = replace(model, target=target, torch=target.build_of(move.new, model.platform))
            if not cell.is_excluded:
                yield cell


def _decide(
    inventory: Inventory, mover: CompanionMover, pin_file: PinFile, cells: Sequence[Cell]
) -> list[tuple[OwnedPin, Decision]]:
    """Each pin by itself."""
    pins = [it for it in pin_file.pins if it.pin.row not in pin_file.exempt and not it.is_foreign]
    torch_pins: dict[range, list[OwnedPin]] = {}
    for found in pins:
        if found.pin.package == "torch" and found.pin.form is not Form.RANGE:
            torch_pins.setdefault(found.statement, []).append(found)
    decisions = []
    for found in (it for it in pins if inventory.setting(it) != "overrides"):
        if not mover.move.old:
            decision = Decision(remark=widening.remark_on(inventory, mover.move, found, cells))
        elif found.pin.package == "torch":
            decision = _follow_torch(inventory, mover.move, found)
        else:
            beside = torch_pins.get(found.statement, [])
            decision = _follow_companion(inventory, mover, found, beside)
        if decision.changes(found.pin) and _is_hashed(found):
            remark = "its hashes would go stale; compile the file again"
            decision = Decision(remark=remark, is_stuck=True)
        decisions.append((found, decision))
    return decisions


def _confirm(inventory: Inventory, move: Move, indexes: Indexes) -> dict[str, str]:
    new, config = move.new, inventory.config
    moving = [
        target
        for target in config.targets
        if target.name in move.after and not move.is_drop_for(target)
    ]
    absent, unknown = {}, {}
    for target in moving:
        try:
            indexes.confirm(target, new)
        except UnavailableError as error:
            absent[target.name] = error.cause
        except UnreachableError as error:
            unknown[target.name] = error.problem + pypi.hint(inventory, target, new)
    if (absent or unknown) and new not in indexes.releases(list(config.targets), new):
        # The default index has every final release, so its word counts for those out of reach.
        published = sorted(indexes.releases([], new))
        if not unknown or (published and not new.is_prerelease):
            newest = ", ".join(map(str, published[-3:]))
            raise UsageError(
                f"no index has torch {new}, so nothing was changed",
                evidence="\n".join(f"{name}: {why}" for name, why in (absent | unknown).items()),
                fix="check the number" + (f"; the newest releases are {newest}" if newest else ""),
            )
    if absent:
        raise TorchwheelError(
            f"torch {new} is not available for {', '.join(absent)}, so nothing was changed",
            evidence="\n".join(f"{name}: {reason}" for name, reason in absent.items()),
            fix="; ".join(_ways_out(inventory, t, new) for t in moving if t.name in absent)
            + "; then bump again",
        )
    return unknown


def _ways_out(inventory: Inventory, target: Target, new: Version) -> str:
    table = f"[{inventory.config.prefix}targets.{target.name}]"
    keep = f"keep {target.name} where it is with {torch_setting(target.torch)} under {table}"
    return f"{keep}, or drop it by deleting that table{pypi.hint(inventory, target, new)}"


def _follow_torch(inventory: Inventory, move: Move, found: OwnedPin) -> Decision:
    pin, owners = found.pin, inventory.targets_of(found)
    follows = pin.form is not Form.RANGE and any(map(pin.admits, move.leaving(owners)))
    keepers = [target.name for target in owners if any(map(pin.admits, move.staying([target])))]
    if follows and not keepers:
        return _after_its_release(inventory, move, found)
    if pin.admits(move.new):
        return Decision()
    if follows:
        return Decision(remark=f"it may be for {', '.join(keepers)}, where that release stays")
    if not owners and pin.form is not Form.RANGE and any(map(pin.admits, move.old.values())):
        return Decision(remark=f"it is for {', '.join(found.claim.words)}, which is not a target")
    if keepers or not move.leaving(owners):
        return Decision()
    stale = f"it followed no target ({matrix_in_words(owners)})"
    return Decision(remark=f"the range excludes {move.new}" if pin.form is Form.RANGE else stale)


def _after_its_release(inventory: Inventory, move: Move, found: OwnedPin) -> Decision:
    """For a pin on torch whose release goes."""
    pin, owners = found.pin, inventory.targets_of(found)
    moving = [target for target in owners if target.name in move.old]
    if not any(found.claim.suits(target, move.new) for target in moving):
        other = f"{moving[0].name} has torch {move.new} as {variant_of(moving[0], move.new)}"
        return Decision(remark=f"it is for {', '.join(found.claim.clue)}, and {other}")
    is_drop = all(map(move.is_drop_for, moving))
    if is_drop and any(it.admits(move.new) for it in inventory.listed_with(found)):
        return Decision(remark="it is one of several releases here; take it out")
    # ~=2.13.0 can stay for 2.13.2, unless it spells the very release that is left.
    may_stay = pin.admits(move.new) and Version(pin.release) not in move.leaving(owners)
    return Decision(None if may_stay else move.new)


def _follow_companion(
    inventory: Inventory, mover: CompanionMover, found: OwnedPin, beside: Sequence[OwnedPin]
) -> Decision:
    pin, owners = found.pin, inventory.targets_of(found)
    if len(beside) == 1:  # the torch that it is installed with tells whose it is
        owners = [t for t in owners if any(map(beside[0].pin.admits, t.torch))] or owners
    if not mover.move.leaving(owners):
        return Decision()
    if pin.form is Form.RANGE:
        is_capped = pin.package != "triton" and not pin.admits(Version("999"))
        if is_capped and (objection := compatibility.objection(pin, mover.move.new)):
            return Decision(remark=f"a range is never moved, and {objection}", is_stuck=True)
        return Decision()
    if compatibility.is_overridden(pin, owners):
        return Decision(remark="it repeats an override")
    return mover.decision(pin, owners)


def _is_hashed(found: OwnedPin) -> bool:
    row = found.pin.row
    return "--hash" in found.layout.joined(range(row, min(row + 2, found.statement.stop)))
