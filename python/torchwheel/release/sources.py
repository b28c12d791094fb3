"""Files go out only if they are those of the checkout that they go out from."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from torchwheel.build.dist import Dist
from torchwheel.build.fingerprint import Snapshot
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
    stale: dict[Path, str] = {}
    for group in {cell.group: cell for cell in cells}.values():
        own = {
            path: record
            for path, record in records.items()
            # An older record does not say enough to be compared.
            if (record.target, record.torch) == (group.target.name, str(group.torch))
            and record.variables is not None
        }
        if own:
            require_readable(workspace.root)
            stale |= dict(_stale_of(workspace, group, own, site))
    return stale


def _stale_of(
    workspace: Workspace, cell: Cell, records: Mapping[Path, Record], site: Path
) -> Iterator[tuple[Path, str]]:
    # The index may have been checked out before the build, or after it.
    snapshots = (Snapshot.take(workspace.root, cell, it) for it in ([], [site.absolute()]))
    before, after = (Dist(workspace, cell, snapshot) for snapshot in snapshots)
    reasons = {path: before.why_stale(it) and after.why_stale(it) for path, it in records.items()}
    current = {it.distribution: it.version for path, it in records.items() if not reasons[path]}
    for path, record in records.items():
        # Beside today's wheel, one of an earlier version is an earlier release.
        is_earlier = Version(record.version) < Version(current.get(record.distribution, "0.dev0"))
        if (reason := reasons[path]) and not is_earlier:
            yield path, reason
