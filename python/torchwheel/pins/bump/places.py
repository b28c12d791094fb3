"""Torch and the companions that are installed with it move together, or not at all."""

import functools
import itertools
import re
from collections.abc import Container, Iterator, Sequence

from packaging.version import Version

from torchwheel.pins.bump.companion_moves import Decision
from torchwheel.pins.reading.document import FileKind
from torchwheel.pins.reading.inventory import OwnedPin, PinFile

_BY_A_VARIABLE = re.compile(r"""torch\w*==["']?\$""")
_Decided = tuple[OwnedPin, Decision]


def together(decisions: Sequence[_Decided], pin_file: PinFile, new: Version) -> Iterator[_Decided]:
    """Take back each move that would leave a place with pins that exclude each other."""
    statements = {found.statement for found in pin_file.pins}  # each read once, however long
    indirect = {rows for rows in statements if _BY_A_VARIABLE.search(pin_file.layout.joined(rows))}
    place_of = functools.partial(_place, indirect=indirect)
    torches: dict[object, list[OwnedPin]] = {}  # an exempt one holds its companions too
    for found in pin_file.pins:
        if found.pin.package == "torch" and not found.is_foreign:
            torches.setdefault(place_of(found), []).append(found)
    moving = {place_of(f) for f, it in decisions if f.pin.package == "torch" and it.release}
    holders = {
        place: own[0]
        for place, own in torches.items()
        if place not in moving and not any(found.pin.admits(new) for found in own)
    }
    holders |= {
        place_of(found): found
        for found, it in decisions
        if it.is_stuck and place_of(found) in moving
    }
    for found, decision in decisions:
        if (holder := holders.get(place_of(found))) and decision.changes(found.pin):
            yield found, Decision(remark=f"it goes with {holder.pin.quote}, which stays")
        else:
            yield found, decision


def _place(found: OwnedPin, indirect: Container[range]) -> object:
    """A list, a requirements file or a command; or some variables, with the commands using them."""
    layout, row = found.layout, found.pin.row
    kind = layout.document.kind
    if kind is FileKind.TOML:  # in Poetry's form, each package is a key of its own
        return tuple(itertools.takewhile(lambda part: part != found.pin.package, found.key))
    if kind is FileKind.REQUIREMENTS:
        return layout.list_around(row)[0]
    if found.pin.is_requirement and found.statement not in indirect:
        return found.statement
    # A Dockerfile's ARG can stand above the stage that uses it.
    return layout.sections[row] if kind is FileKind.WORKFLOW else "", layout.block(row), found.claim
