"""How a final wheel's metadata differs from what its project declares."""

from collections import defaultdict
from collections.abc import Iterator
from email.parser import HeaderParser

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.build.changes import REQUIREMENT, TAG, Change
from torchwheel.plan import Cell
from torchwheel.wheel.archive import open_archive
from torchwheel.wheel.built import Wheel, tag_of

_COMPARED_APART = {"Name", REQUIREMENT, TAG}


def changes(declared: Wheel, final: Wheel, cell: Cell) -> Iterator[Change]:
    """Every field is compared, so that no step of the repair can change one unseen."""
    if canonicalize_name(declared.name) != canonicalize_name(final.name):
        yield Change("Name", declared.name, final.name)
    before, after = _fields(declared), _fields(final)
    for field in (it for it in {**before, **after} if it not in _COMPARED_APART):
        if before[field] != after[field]:
            yield Change(field, ", ".join(before[field]), ", ".join(after[field]))
    yield from _requirements(declared, final, cell)
    old_tag, new_tag = tag_of(declared.path.name), tag_of(final.path.name)
    if old_tag != new_tag:
        yield Change(TAG, old_tag, new_tag)


def _requirements(declared: Wheel, final: Wheel, cell: Cell) -> Iterator[Change]:
    """One change for each package, under any variant's name."""
    before, after = ({Requirement(text): text for text in it.requires} for it in (declared, final))
    sides: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, (own, others) in enumerate([(before, after), (after, before)]):
        for requirement in (it for it in own if it not in others):
            # Packaging would sort the limits of a bundle's range, which read best as they are.
            text = own[requirement] if own[requirement] == cell.torch_requirement else requirement
            sides[canonicalize_name(cell.rename(requirement.name))][side].append(str(text))
    for old, new in sides.values():
        yield Change(REQUIREMENT, " and ".join(old), " and ".join(new))


def _fields(wheel: Wheel) -> defaultdict[str, list[str]]:
    fields = defaultdict(list)
    with open_archive(wheel.path) as archive:
        for name in ("METADATA", "WHEEL"):
            text = archive.info_file(name).decode(errors="replace")
            for field, value in HeaderParser().parsestr(text).items():
                fields[field.title()].append(" ".join(value.split()))
    fields["Root-Is-Purelib"] = [*map(str.lower, fields["Root-Is-Purelib"])]
    return fields
