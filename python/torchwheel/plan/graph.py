"""The work that some cells stand for. Compilations go into an artifact, which is then checked."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from torchwheel.plan.cells import Cell
from torchwheel.plan.checks import Check, CheckId
from torchwheel.plan.placeholders import without_build_variables

Part = Literal["extension", "parent"]


@dataclass(frozen=True)
class Compilation:
    """One run of a backend: the project of `cell`, with its toolchain, torch and Python."""

    cell: Cell
    part: Part = "extension"


@dataclass(frozen=True)
class Artifact:
    """A wheel for `dist/`, with any parent's beside it, and the cells that it is meant to serve.

    Only a wheel's tags tell which Pythons it serves, so an artifact is narrowed once it is built.
    """

    cells: tuple[Cell, ...]

    @property
    def compilations(self) -> list[Compilation]:
        """One for each torch, on its oldest Python."""
        by_torch = itertools.groupby(self.cells, key=lambda cell: cell.torch)
        return [Compilation(next(cells)) for _, cells in by_torch]

    @property
    def parent(self) -> Compilation | None:
        """It takes none of the extension's build settings."""
        cell = self.cells[0]
        if not cell.parent:
            return None
        target = replace(
            without_build_variables(cell.target),
            config_settings={},
            libraries=(),
            sources=(),
            before_build=(),
            add_dependencies=(),
            debug_symbols=False,
        )
        return Compilation(replace(cell, target=target, project=cell.parent, parent=None), "parent")

    def narrowed_to(self, wheel_name: str) -> "Artifact":
        return Artifact(tuple(cell for cell in self.cells if cell.installs(wheel_name)))

    def pending_checks(self, done: Sequence[Check]) -> list[tuple[Cell, list[CheckId]]]:
        """Each cell that the wheel has yet to be checked on, and the checks to make there."""
        pending = []
        for cell in self.cells:
            if any(check.python == cell.python for check in done):
                continue
            is_first = not done and cell is self.cells[0]
            pending.append((cell, checks_of(cell, with_shared=is_first)))
        return pending


def checks_of(cell: Cell, *, with_shared: bool) -> list[CheckId]:
    """Those that apply to it. The shared ones come out the same on every Python."""
    applies = {
        CheckId.AUDIT: with_shared,
        CheckId.IMPORT: True,
        CheckId.SMOKE: cell.target.smoke,
        CheckId.GLIBC: cell.target.is_managed,
        CheckId.OLD_CPU: with_shared,
        CheckId.TESTS: cell.target.test_command,
        CheckId.GPU: cell.accelerator.has_gpu,
        CheckId.FLOOR: with_shared and cell.floor,
    }
    return [check for check in CheckId if applies.get(check)]


def required_of(cell: Cell, wheel_requires: Sequence[str]) -> list[str]:
    """`require-checks`, less what makes no sense for this wheel. Targets share the key."""
    senseless = {
        CheckId.GPU.value: not cell.accelerator.has_gpu,
        CheckId.FLOOR.value: not cell.floor or cell.exact_torch in wheel_requires,
    }
    return [check for check in cell.target.require_checks if not senseless.get(check)]


def artifacts_of(cells: Sequence[Cell]) -> list[Artifact]:
    """As few as could serve them: one for all the Pythons of a target and torch."""
    groups = itertools.groupby(cells, key=lambda cell: cell.group)
    return [Artifact(tuple(group)) for _, group in groups]
