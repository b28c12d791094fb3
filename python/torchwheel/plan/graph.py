"""The work that some cells stand for. Compilations go into an artifact, which is then checked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from torchwheel.plan.cells import Cell
from torchwheel.plan.checks import Check, CheckId
from torchwheel.plan.placeholders import without_build_variables

WheelRole = Literal["extension", "parent"]


@dataclass(frozen=True)
class Compilation:
    """One run of a backend: the project of `cell`, with its toolchain, torch and Python."""

    cell: Cell
    role: WheelRole = "extension"


@dataclass(frozen=True)
class Artifact:
    """A wheel for `dist/`, with any parent's beside it, and the cells that it is meant to serve.

    Only a wheel's tags tell which Pythons it serves, so an artifact is narrowed once it is built.
    """

    cells: tuple[Cell, ...]

    @property
    def compilations(self) -> list[Compilation]:
        """One for each torch, on its oldest Python."""
        oldest = {cell.torch: cell.as_part for cell in reversed(self.cells)}
        return [Compilation(oldest[torch]) for torch in sorted(oldest)]

    @property
    def parent(self) -> Compilation | None:
        """It takes none of the extension's build settings."""
        cell = self.cells[0].as_part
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

    @property
    def oldest(self) -> tuple[Cell, ...]:
        """Those of its oldest Python, which the next wheel is sure to serve."""
        return self.cells[0].bundled

    def narrowed_to(self, wheel_name: str) -> "Artifact":
        return Artifact(tuple(cell for cell in self.cells if cell.installs(wheel_name)))

    def pending_checks(self, done: Sequence[Check]) -> list[tuple[Cell, list[CheckId]]]:
        """Each cell that the wheel has yet to be checked on, and the checks to make there."""
        pending: list[tuple[Cell, list[CheckId]]] = []
        for cell in (it for it in self.cells if not it.is_part):
            on_its_torch = [check for check in done if check.concerns(cell)]
            if any(check.python == cell.python for check in on_its_torch):
                continue
            is_first = not on_its_torch and all(it.torch != cell.torch for it, _ in pending)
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
        CheckId.GPU.value: not any(it.accelerator.has_gpu for it in cell.bundled),
        CheckId.FLOOR.value: not cell.floor or cell.exact_torch in wheel_requires,
    }
    return [check for check in cell.target.require_checks if not senseless.get(check)]


def artifacts_of(cells: Sequence[Cell]) -> list[Artifact]:
    """As few as could serve them: one for all the Pythons of a target and torch, or of a bundle.

    A bundle is whole, whichever of its releases are among the cells.
    """
    groups: defaultdict[str, dict[str, Cell]] = defaultdict(dict)
    for cell in cells:
        groups[cell.wheel_group] |= {it.id: it for it in cell.bundled}
    return [Artifact(tuple(sorted(it.values(), key=_oldest_python))) for it in groups.values()]


def _oldest_python(cell: Cell) -> int:
    return cell.target.python.index(cell.python)
