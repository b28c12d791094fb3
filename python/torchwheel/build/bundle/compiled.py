"""The parts of bundles: a wheel for each torch release, kept with its record until it is merged.

They lie among the records, so whatever carries those from machine to machine carries them too.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchwheel.build.bundle import Ingredient
from torchwheel.build.dist import Dist, Reuse
from torchwheel.build.freshness import Memo
from torchwheel.build.records import Record
from torchwheel.build.result import Result
from torchwheel.errors import BuildError
from torchwheel.plan import Cell, CheckId, WheelRole
from torchwheel.system.storage import Workspace
from torchwheel.wheel.built import Wheel


@dataclass(frozen=True)
class PartsWorkspace(Workspace):
    """The same checkout, with a `dist/` of their own for the parts of one group of cells."""

    group: str

    @property
    def dist(self) -> Path:
        return self.parts / self.group

    def record(self, file_name: str) -> Path:
        return self.dist / f"{file_name}.json"

    def debug_symbols(self, wheel_name: str) -> Path:
        return self.dist / f"{wheel_name}.debug"


@dataclass(frozen=True)
class CompiledPart:
    """What one release brings to a bundle, from whichever machine."""

    workspace: Workspace
    records: Sequence[Record]  # the extension's, then any parent's
    notes: Sequence[str]

    @classmethod
    def find(cls, dist: Dist) -> "CompiledPart":
        if not (files := dist.up_to_date(Reuse.ANY_MACHINES)):
            problem = f"the files of the project changed while {dist.cell.id} was compiled"
            raise BuildError(problem, fix="build again")
        records = [*files.values()]
        # Another machine's part is not stale for want of a variable, but it may matter.
        known = {*(records[0].variables or ()), *dist.cell.variables}
        unset = sorted(dist.snapshot.variables.settings.keys() - known)
        notes = [
            f"it was compiled on another machine, without the {it} that is set here" for it in unset
        ]
        return cls(dist.workspace, records, [*records[0].notes, *notes])

    @property
    def ingredients(self) -> dict[WheelRole, Ingredient]:
        workspace = self.workspace
        return {
            "parent" if it.role == "parent" else "extension": Ingredient(
                Wheel.read(workspace.dist / it.file), it.changes, workspace.debug_symbols(it.file)
            )
            for it in self.records
        }

    @property
    def doubts(self) -> set[CheckId]:
        return {check for check in CheckId if check in self.records[0].doubts}

    @property
    def outside_files(self) -> dict[str, str]:
        """Known only where it was compiled."""
        return {**(Memo.load(self.workspace, self.records[0]) or Memo()).outside_files}


def missing_parts(
    cells: Sequence[Cell], results: Sequence[Result], is_kept: Callable[[Cell], bool]
) -> set[str]:
    """Those that the cells' bundles need, and that neither this run nor an earlier one has made."""
    tried = {cell.id: not result.error for result in results for cell in result.cells}
    needed = {part.id: part for cell in cells for part in cell.parts}
    return {
        name for name, it in needed.items() if not (tried[name] if name in tried else is_kept(it))
    }


def awaited_by(part: Result, cells: Sequence[Cell], missing: Container[str]) -> list[Cell]:
    """The parts that keep the bundles of those cells from being merged, where `part` is in one."""
    own = {cell.id for cell in part.cells}
    siblings = {it.id: it for cell in cells if cell.id in own for it in cell.parts}
    return [cell for cell in siblings.values() if cell.id in missing]


def fold_into_bundles(parts: Sequence[Result], bundles: Sequence[Result]) -> list[Result]:
    """A part has a line of its own only if it has failed, or waits for one that was not tried."""
    kept = [*bundles, *(part for part in parts if part.error)]
    waiting = []
    for part in (part for part in parts if not part.error):
        ids = {cell.id for cell in (*part.cells, *part.awaited)}
        into = next((it for it in kept if any(cell.id in ids for cell in it.cells)), None)
        if not into:
            waiting.append(part)
            continue
        into.seconds += part.seconds
        known = {cell.id for result in kept for cell in result.cells}
        into.cells += tuple(cell for cell in part.cells if cell.id not in known)
    return [*waiting, *kept]
