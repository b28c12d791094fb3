"""Judge the pins against the matrix, offline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from torchwheel.findings import Finding, in_order
from torchwheel.pins import binding, compatibility
from torchwheel.pins.check import manifests, platforms
from torchwheel.pins.reading import generated
from torchwheel.pins.reading.inventory import Inventory, OwnedPin
from torchwheel.pins.reading.spellings import Form
from torchwheel.plan import Cell, Target
from torchwheel.variants.mentions import words_in_name
from torchwheel.variants.releases import requirement_for


@dataclass(frozen=True)
class PinReport:
    """`judged` counts the pins that could have been found wrong; `unjudged` lists the others."""

    problems: list[Finding]
    unjudged: list[Finding]
    judged: int


def check(inventory: Inventory) -> PinReport:
    problems, unjudged = manifests.check_manifests(inventory)
    problems += platforms.without_torch(inventory)
    declared = _declared_companions(inventory)
    bundled = [cell for cell in inventory.built if cell.target.bundle]
    judged = 0
    for found in inventory.pins:
        pin = found.pin
        is_open = pin.package != "torch" and pin.form is Form.RANGE
        if found.is_foreign or inventory.setting(found) == "overrides":
            continue
        complaint: str | None
        if bundled and (cells := binding.shut_out(inventory, found, bundled)):
            complaint, doubt = _shuts_out(inventory, found, cells), None
        elif is_open:
            continue
        elif not found.claim.targets:
            complaint, doubt = _judge_stray(inventory, found)
        elif pin.package == "torch":
            complaint, doubt = _judge_torch(inventory, found), None
        elif not inventory.targets_of(found):
            complaint, doubt = None, f"{pin.quote}: only a CUDA torch requires it"
        else:
            complaint, doubt = _judge_companion(inventory, found, declared)
        if complaint and (advice := generated.how_to_regenerate(pin.document)):
            complaint += f"; {advice}"
        problems += [pin.finding(complaint)] if complaint else []
        unjudged += [pin.finding(doubt)] if doubt else []
        judged += not doubt
    return PinReport(in_order(problems), in_order([*unjudged, *inventory.unreadable]), judged)


def matrix_in_words(targets: list[Target]) -> str:
    """Such as "cpu and cu130 have torch 2.13.0; cu128 has torch 2.10.0"."""
    groups: dict[tuple[Version, ...], list[str]] = {}
    for target in targets:
        groups.setdefault(target.torch, []).append(target.name)
    return "; ".join(
        f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} torch "
        + ", ".join(map(str, releases))
        for releases, names in groups.items()
    )


def _judge_torch(inventory: Inventory, found: OwnedPin) -> str | None:
    if any(map(found.pin.admits, inventory.releases_of(found))):
        return None
    targets = [replace(t, torch=found.claim.releases(t)) for t in inventory.targets_of(found)]
    is_narrowed = targets != inventory.targets_of(found)
    variant = f" for {', '.join(found.claim.clue)}" if is_narrowed else ""
    return f"{found.pin.quote}, but {matrix_in_words(targets)}{variant}"


def _shuts_out(inventory: Inventory, found: OwnedPin, cells: Sequence[Cell]) -> str:
    pin, releases = found.pin, sorted({cell.torch.release for cell in cells})
    names = ", ".join(dict.fromkeys(cell.target.name for cell in cells))
    held = f"torch {', '.join(map(str, releases))}, which the bundle of {names} holds"
    if pin.package != "torch":
        return (
            f"{pin.quote} does not suit {held} ({compatibility.objection(pin, releases[0])}); "
            "leave out its version, and a build picks one for each torch"
        )
    every = {it for target in inventory.targets_of(found) if target.bundle for it in target.torch}
    return f"{pin.quote} excludes {held}; widen it, as to {requirement_for(every)}"


def _judge_stray(inventory: Inventory, found: OwnedPin) -> tuple[str | None, str | None]:
    """A pin for a variant that is no target is another's affair, unless it is plainly stale."""
    pin, targets = found.pin, list(inventory.config.targets)
    is_labelled = pin.package == "torch" and words_in_name(pin.hint.partition("+")[2])
    if is_labelled and not any(pin.admits(release) for t in targets for release in t.torch):
        return f"{pin.quote} matches no torch build of the matrix: {matrix_in_words(targets)}", None
    return None, f"{pin.quote} is for {', '.join(found.claim.words)}, which is not a target"


def _judge_companion(
    inventory: Inventory, found: OwnedPin, declared: dict[tuple[str, str], OwnedPin]
) -> tuple[str | None, str | None]:
    """A pin that several targets share has to suit one of them."""
    pin, targets = found.pin, inventory.targets_of(found)
    if compatibility.is_overridden(pin, targets):
        return None, None
    objections, is_certain = [], False
    for target in targets:
        reference = declared.get((target.name, pin.package), found)
        for release in found.claim.releases(target):
            objection = compatibility.objection(pin, release)
            if not objection and not pin.admits(Version(reference.pin.release)):
                objection = f"{reference.pin.finding('').place} has {reference.pin.quote}"
            objections.append(objection)
            is_compared = reference is not found or compatibility.is_known(pin, release)
            is_certain |= is_compared and not objection
    if all(objections):
        reasons = "; ".join(dict.fromkeys(filter(None, objections)))
        return f"{pin.quote}, but {reasons} ({matrix_in_words(targets)})", None
    return None, None if is_certain else f"{pin.quote}: which torch it needs is not known offline"


def _declared_companions(inventory: Inventory) -> dict[tuple[str, str], OwnedPin]:
    """By target and package, the pin that others must repeat: `companions`, else a pyproject's."""
    declared: dict[tuple[str, str], OwnedPin] = {}
    for found in _declarations(inventory):
        releases = inventory.releases_of(found)
        if len(releases) == 1 and not compatibility.objection(found.pin, releases[0]):
            for target in found.claim.targets:
                declared.setdefault((target, found.pin.package), found)
    return declared


def _declarations(inventory: Inventory) -> Iterator[OwnedPin]:
    exact = [f for f in inventory.pins if f.pin.package != "torch" and f.pin.form is Form.EXACT]
    pyprojects = {path for cell in inventory.cells for path in cell.pyprojects}
    yield from (found for found in exact if inventory.setting(found) == "companions")
    for found in exact:
        if found.key == ("project", "dependencies") and found.layout.document.path in pyprojects:
            yield found
