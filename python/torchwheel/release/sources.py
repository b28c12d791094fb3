"""Files go out only if they are those of the checkout that they go out from."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.freshness import Inputs
from torchwheel.build.records import Record
from torchwheel.errors import TorchwheelError
from torchwheel.plan import Cell
from torchwheel.system.git import Checkout
from torchwheel.system.storage import Workspace


def require_readable(root: Path) -> None:
    if Checkout.scan(root, root).is_unreadable:
        raise TorchwheelError(
            f"git cannot read {root}, so files that it ignores would be released",
            cause="git is not installed, or refuses a checkout that belongs to another user",
            fix="run `git status` there; for another user's, run the `git config` that it prints",
        )


def stale_wheels(
    workspace: Workspace, cells: Sequence[Cell], records: Mapping[Path, Record], site: Path
) -> dict[Path, str]:
    """Why each is stale, by the rule of `build`. `site` may lie in the checkout."""
    # An older record does not say enough to be compared.
    records = {path: it for path, it in records.items() if it.variables is not None}
    require_readable(workspace.root)
    by_id = {cell.id: cell for cell in cells}

    @functools.cache
    def inputs_of(cell_id: str) -> list[Inputs]:
        """The index may have been checked out before the build, or after it."""
        cell, outputs = by_id.get(cell_id, cells[0]), ((), (site.absolute(),))
        return [Inputs(workspace, cell, Snapshot.take(workspace.root, cell, it)) for it in outputs]

    reasons = {}
    for path, record in records.items():
        before, after = inputs_of(_cell_of(record, cells))
        reasons[path] = before.why_stale(record) and after.why_stale(record)
    current = {it.distribution: it.version for path, it in records.items() if not reasons[path]}
    for path, record in records.items():
        cell_id, today = _cell_of(record, cells), current.get(record.distribution, "0.dev0")
        is_earlier = Version(Version(record.version).public) < Version(Version(today).public)
        if not cell_id or (is_earlier and not record.dirty):
            # It is of an earlier release, whose sources are not here to be compared.
            inputs = inputs_of(cell_id)[0]
            reasons[path] = inputs.why_stale(
                replace(record, inputs=record.inputs and inputs.fingerprint_of(record.role))
            )
    return {path: reason for path, reason in reasons.items() if reason}


def _cell_of(record: Record, cells: Sequence[Cell]) -> str:
    """Its id. Empty if the configuration no longer has one for it."""
    tags = parse_wheel_filename(record.file)[3]
    own = [
        it
        for it in cells
        if it.target.name == record.target
        and (str(it.torch) == record.torch or (it.parts and record.bundle))
        and (not it.target.platforms or it.platform.installs(tags, None))
    ]
    # `exclude` can give each Python's bundle other releases.
    alike = (it for it in own if [str(part.torch) for part in it.parts] == [*record.bundle])
    return next((cell.id for cell in (*alike, *own)), "")
