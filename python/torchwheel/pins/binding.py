"""The pins that each release of a list has to meet. For any other, one release is enough."""

import contextlib
from collections.abc import Iterable

from packaging.requirements import InvalidRequirement
from packaging.version import Version

from torchwheel.pins import compatibility
from torchwheel.pins.reading.inventory import Inventory, OwnedPin
from torchwheel.pins.reading.spellings import Form, Pin
from torchwheel.plan import Cell, Project, Target

AT_RUN_TIME, TO_BUILD = ("project", "dependencies"), ("build-system", "requires")
_INSTALLED_BY_A_BUILD = {"companions", "build-requires", "add-dependencies", "test-requires"}


def mirrored(inventory: Inventory, found: OwnedPin) -> list[Target]:
    """The bundles whose requirement a range repeats: from one of their releases to another."""
    ends = [clause for clause in found.pin.specifier if clause.operator != "!="]
    if found.pin.package != "torch" or sorted(it.operator for it in ends) != ["<=", ">="]:
        return []
    releases = {Version(clause.version) for clause in ends}
    return [it for it in inventory.targets_of(found) if it.bundle and releases <= set(it.torch)]


def shut_out(inventory: Inventory, found: OwnedPin, cells: Iterable[Cell]) -> list[Cell]:
    """Those that it binds, and whose torch it is known not to suit."""
    pin = found.pin
    suits = Pin.admits if pin.package == "torch" else _may_suit
    return [cell for cell in bound(inventory, found, cells) if not suits(pin, cell.torch.release)]


def bound(inventory: Inventory, found: OwnedPin, cells: Iterable[Cell]) -> list[Cell]:
    if not found.pin.clauses or found.is_foreign:
        return []
    own = (it for it in cells if it.target.name in found.claim.targets and _applies(found, it))
    binds = _torch_binds if found.pin.package == "torch" else _companion_binds
    return [cell for cell in own if binds(inventory, found, cell)]


def _torch_binds(inventory: Inventory, found: OwnedPin, cell: Cell) -> bool:
    """A build replaces an exact pin by its own, and outside a bundle the extension's range too."""
    if any(clause.operator in {"==", "==="} for clause in found.pin.specifier):
        return False
    if cell.target.name in (target.name for target in mirrored(inventory, found)):
        return True
    projects = cell.projects if cell.target.bundle else cell.projects[1:]
    return any(_is_required_by(project, found) for project in projects)


def _companion_binds(inventory: Inventory, found: OwnedPin, cell: Cell) -> bool:
    pin = found.pin
    if pin.package == "triton" and (pin.form is Form.RANGE or not cell.accelerator.is_on_pypi):
        return False
    if compatibility.is_overridden(pin, [cell.target]):
        return False
    return (
        inventory.setting(found) in _INSTALLED_BY_A_BUILD
        or (found.key == TO_BUILD and pin.document.path in cell.pyprojects)
        or any(_is_required_by(project, found) for project in cell.projects)
    )


def _is_required_by(project: Project, found: OwnedPin) -> bool:
    path = found.pin.document.path
    if project.pyproject and path == project.pyproject.resolve():
        return found.key == AT_RUN_TIME
    is_own = path.parent == project.folder.resolve()
    return is_own and found.layout.list_around(found.pin.row)[1] == "install_requires"


def _applies(found: OwnedPin, cell: Cell) -> bool:
    with contextlib.suppress(InvalidRequirement):  # for the backend to refuse
        return not found.marker or cell.applies(f"torch; {found.marker}")
    return True


def _may_suit(pin: Pin, torch: Version) -> bool:
    """A range with no cap admits releases that the shipped facts have not heard of."""
    is_beyond = pin.admits(Version("999")) and torch not in compatibility.bounds("torch")
    return is_beyond or not compatibility.objection(pin, torch)
