"""Which targets a bump is for, and which release each of them gains and loses."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version

from torchwheel.errors import UsageError
from torchwheel.pins.bump.config_edits import Releases, set_torch
from torchwheel.pins.bump.edits import Edit
from torchwheel.pins.reading.inventory import Inventory, config_table, target_tables
from torchwheel.plan import Target
from torchwheel.wording import suggest


@dataclass(frozen=True)
class Move:
    """By the name of each chosen target: `old` is the release it leaves, `after` all it then has.

    Pins go from `old` to `new`. So an addition has no `old`, and a drop's `new` is one that stays.
    """

    new: Version
    old: dict[str, Version]
    after: dict[str, Releases]
    edits: list[Edit]

    def leaving(self, targets: Sequence[Target]) -> set[Version]:
        return {self.old[target.name] for target in targets if target.name in self.old}

    def staying(self, targets: Sequence[Target]) -> set[Version]:
        return {r for target in targets for r in target.torch if r != self.old.get(target.name)}

    def gaining(self, targets: Sequence[Target]) -> list[Target]:
        """Those to which the release is new."""
        return [it for it in targets if it.name in self.after and self.new not in it.torch]

    def is_drop_for(self, target: Target) -> bool:
        return len(self.after.get(target.name, target.torch)) < len(target.torch)


def plan_move(
    inventory: Inventory, new: Version, names: Sequence[str], old: Version | None
) -> Move:
    """Move the named targets, or else the top-level `torch` and the targets that inherit it."""
    targets = _chosen(inventory, names)
    leaving = {target.name: _leaving(target, new, old) for target in targets}
    after = {t.name: tuple(new if it == leaving[t.name] else it for it in t.torch) for t in targets}
    return Move(new, leaving, after, _edits(inventory, names, after))


def plan_addition(inventory: Inventory, new: Version, names: Sequence[str]) -> Move:
    targets = _chosen(inventory, names)
    _require_room([it for it in targets if new not in it.torch], new)
    after = {target.name: _with(target.torch, new) for target in targets}
    return Move(new, {}, after, _edits(inventory, names, after))


def plan_drop(inventory: Inventory, old: Version, names: Sequence[str]) -> Move:
    """The pins on that release go to the newest one that stays."""
    targets = _chosen(inventory, names)
    for target in targets:
        if old not in target.torch:
            raise UsageError(f"{_has(target)}, not {old}", fix="drop a release that it has")
        if len(target.torch) == 1:
            problem = f"{old} is the only torch of {target.name}"
            raise UsageError(problem, fix="bump it to another release, or delete the target")
    after = {t.name: tuple(it for it in t.torch if it != old) for t in targets}
    if not (common := set.intersection(*map(set, after.values()))):
        problem = f"{' and '.join(after)} would have no torch in common for their pins to go to"
        raise UsageError(problem, fix="drop it from one --target at a time")
    return Move(max(common), dict.fromkeys(after, old), after, _edits(inventory, names, after))


def _chosen(inventory: Inventory, names: Sequence[str]) -> list[Target]:
    config, document = inventory.config, inventory.config_document
    known = {target.name: target for target in config.targets}
    for name in names:
        if name.lower() not in known:
            raise UsageError(f"{config.file.name} has no target {name!r}", fix=suggest(name, known))
    if names:
        return [target for name, target in known.items() if name in map(str.lower, names)]
    tables = target_tables(config_table(config, document.text))
    if heirs := [target for target in config.targets if "torch" not in tables[target.name]]:
        return heirs
    raise UsageError(
        f"every target in {document.name} has a `torch` of its own",
        fix=f"say which to move, such as --target {config.targets[0].name}",
    )


def _edits(inventory: Inventory, names: Sequence[str], after: dict[str, Releases]) -> list[Edit]:
    changed = [t.name for t in inventory.config.targets if after.get(t.name, t.torch) != t.torch]
    if changed and not names:
        return set_torch(inventory, None, after[changed[0]])
    return [edit for name in changed for edit in set_torch(inventory, name, after[name])]


def _has(target: Target) -> str:
    return f"{target.name} has torch {', '.join(map(str, target.torch))}"


def _leaving(target: Target, new: Version, old: Version | None) -> Version:
    has = _has(target)
    if old is None and (len(target.torch) > 1 or (target.bundle and new not in target.torch)):
        fix = f"say which to move, such as --from {max(target.torch)}, or keep them all with --add"
        raise UsageError(has, fix=fix)
    if old is not None and old not in target.torch:
        raise UsageError(f"{has}, not {old}", fix="give --from a release that it has")
    old = old or target.torch[0]
    if new != old and new in target.torch:
        fix = f"to drop {old}, take it out of the list with `torchwheel bump {old} --drop`"
        raise UsageError(f"{has} already", fix=fix)
    _require_floor(target, new)
    return old


def _require_floor(target: Target, new: Version) -> None:
    if target.stable_abi and Version(new.base_version) < target.stable_abi:
        raise UsageError(
            f"torch {new} is older than the `stable-abi` of {target.name}, {target.stable_abi}",
            fix="lower `stable-abi` first; a bump never moves it",
        )


def _require_room(targets: Sequence[Target], new: Version) -> None:
    for target in targets:
        _require_floor(target, new)
    full = [it for it in targets if not it.bundle and it.destination != "index"]
    if not full:
        return
    fix = 'set bundle = true, which puts them in one wheel, or destination = "index"'
    if all(target.stable_abi for target in full):
        fix = (
            "leave out --add: with `stable-abi`, one build works on every release from that one on"
        )
    if others := [it.name for it in targets if it not in full]:
        fix += f"; or add it to the others alone, with --target {' --target '.join(others)}"
    raise UsageError(
        f"{', '.join(it.name for it in full)} cannot have torch {new} as well, so nothing was "
        "changed",
        cause="the wheels for two releases would have the same file name",
        fix=fix,
    )


def _with(releases: Releases, new: Version) -> Releases:
    """In the list's order, if it has one, and else at its end."""
    if new in releases:
        return releases
    for is_descending in (False, True):
        if list(releases) == sorted(releases, reverse=is_descending):
            return tuple(sorted((*releases, new), reverse=is_descending))
    return (*releases, new)
