"""What a bump does to the pins that stand for a whole list of releases."""

import re
from collections.abc import Iterator, Sequence

from packaging.specifiers import Specifier
from packaging.version import Version

from torchwheel.indexes.settings import UnreachableError
from torchwheel.install.companions import Fit
from torchwheel.pins import binding, compatibility
from torchwheel.pins.bump.availability import Indexes
from torchwheel.pins.bump.edits import Edit
from torchwheel.pins.bump.move import Move
from torchwheel.pins.reading.document import FileKind
from torchwheel.pins.reading.inventory import Inventory, OwnedPin
from torchwheel.pins.reading.spellings import Form, Pin
from torchwheel.plan import Cell
from torchwheel.variants.releases import requirement_for


def respell(
    inventory: Inventory, move: Move, cells: Sequence[Cell], indexes: Indexes
) -> Iterator[tuple[OwnedPin, Edit]]:
    """`cells` are those of the new release. A move leaves a person's own range to that person."""
    for found in inventory.pins:
        pin, bundles = found.pin, binding.mirrored(inventory, found)
        if not pin.clauses or found.is_foreign:
            continue
        is_wide_enough = not move.old and pin.admits(move.new)  # so its file is spared
        if any(target.name in move.after for target in bundles) and not is_wide_enough:
            releases = {it for t in bundles for it in move.after.get(t.name, t.torch)}
            clauses = requirement_for(releases).removeprefix("torch").split(",")
        elif move.old or not _shuts_out(inventory, found, cells, indexes):
            continue
        else:  # a build picks a companion's release for each torch
            clauses = [*_admitting(pin, move.new)] if pin.package == "torch" else []
        if set(map(Specifier, clauses)) != set(pin.specifier):
            yield found, _edit(pin, clauses)


def remark_on(inventory: Inventory, move: Move, found: OwnedPin, cells: Sequence[Cell]) -> str:
    """Of a pin that an addition leaves. Most go on serving their own release, and get none."""
    pin, new = found.pin, move.new
    if not (owners := move.gaining(inventory.targets_of(found))):
        return ""
    if pin.package != "torch":
        is_doubtful = pin.form is not Form.RANGE and not compatibility.is_known(pin, new)
        is_used = is_doubtful and binding.bound(inventory, found, cells)
        return f"the build for torch {new} gets it too; see that it suits" if is_used else ""
    if pin.admits(new) or not any(found.claim.suits(target, new) for target in owners):
        return ""
    if pin.form is Form.RANGE:
        return f"the range excludes {new}"
    if pin.document.kind is FileKind.CMAKE:
        return f"it may make the build refuse torch {new}"
    listed = inventory.listed_with(found)
    is_last = len(listed) > 1 and listed[-1] is pin and not any(it.admits(new) for it in listed)
    return f"it is one of several releases here, and {new} is not" if is_last else ""


def _shuts_out(
    inventory: Inventory, found: OwnedPin, cells: Sequence[Cell], indexes: Indexes
) -> bool:
    pin = found.pin
    if binding.shut_out(inventory, found, cells):
        return True
    if pin.package == "torch" or pin.form is not Form.EXACT:
        return False
    try:
        return any(
            indexes.fit(pin.package, Version(pin.release), it.target, it.torch.release)
            is Fit.EXCLUDED
            for it in binding.bound(inventory, found, cells)
        )
    except UnreachableError:  # it is then listed as one to look at
        return False


def _admitting(pin: Pin, new: Version) -> Iterator[str]:
    """Its clauses, of which those that exclude the release give way to it."""
    assert pin.clauses
    for text in re.split(r"\s*,\s*", pin.document.text[slice(*pin.clauses)]):
        clause = Specifier(text)
        if clause.contains(new, prereleases=True):
            yield text
        elif clause.operator == "~=":
            floor = Version(clause.version)
            top = max(floor, new)
            cap = _above(top) if len(floor.release) > 2 else f"<{top.major + 1}"
            yield from (f">={min(floor, new)}", cap)
        elif clause.operator == "<":
            yield _above(new)
        elif clause.operator != "!=":
            yield f"{clause.operator[0]}={new}"


def _above(release: Version) -> str:
    return f"<{release.major}.{release.minor + 1}"


def _edit(pin: Pin, clauses: Sequence[str]) -> Edit:
    assert pin.clauses
    text, (start, end) = pin.document.text, pin.clauses
    comma = re.search(r"\s*,\s*", text[start:end])
    if not clauses:  # nor the space before them, or the brackets around them
        if text[start - 1] == "(" and text[end : end + 1] == ")":
            start, end = start - 1, end + 1
        start = len(text[:start].rstrip(" \t"))
    return Edit(pin.document, (start, end), (comma[0] if comma else ",").join(clauses))
