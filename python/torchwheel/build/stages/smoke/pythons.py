"""The Pythons that a wheel admits, beyond those that it is run on."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchwheel.plan import Cell, Check, CheckId
from torchwheel.wheel.archive import open_archive
from torchwheel.wheel.built import Wheel

_PYTHONS = [f"3.{minor}" for minor in range(9, 30)]  # no torch from 2.6 on has an older one


def unrun(cell: Cell, wheel: Wheel) -> Iterator[Check]:
    """No release waits for it, since it takes in Pythons that are not out yet."""
    with open_archive(wheel.path) as archive:
        declared = archive.metadata().get("requires_python", "")
    try:
        required = SpecifierSet(declared)
    except InvalidSpecifier:  # a release refuses such metadata
        required = SpecifierSet()
    if any(
        f"{python}.99" in required and replace(cell, python=python).installs(wheel.path.name)
        for python in _PYTHONS
        if python not in cell.target.python
    ):
        reason = (
            f"the wheel's tag allows them, and `python` lists only {', '.join(cell.target.python)}"
        )
        yield CheckId.IMPORT.left_out("other Pythons", reason)
