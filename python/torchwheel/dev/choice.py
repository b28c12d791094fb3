"""The one cell that a target or a pattern stands for. The answer is kept, to spare the plan."""

import contextlib
import json
import sys
from pathlib import Path

from torchwheel import __version__
from torchwheel.dev.place import stamp
from torchwheel.errors import UsageError
from torchwheel.system import storage


def choose(root: Path, pattern: str) -> tuple[str, int]:
    """Its id, and how many cells there were to choose from."""
    workspace = storage.Workspace(root)
    file = workspace.work(f"dev-{storage.digest(pattern)}.json")
    stamps = [stamp(root / name) for name in ("torchwheel.toml", "pyproject.toml")]
    key = storage.digest(stamps, __version__, sys.version)
    with contextlib.suppress(ValueError, TypeError):
        known, cell_id, count = json.loads(storage.read_stamp(file) or "")
        if known == key and workspace.log(cell_id).parent.is_dir():
            return cell_id, count
    cell_id, count = _best(root, pattern)
    workspace.create()
    storage.write_atomically(file, json.dumps([key, cell_id, count]))
    return cell_id, count


def _best(root: Path, pattern: str) -> tuple[str, int]:
    """Of the first target, the newest torch, on this Python or else the newest."""
    from torchwheel.plan import Cell, load_plan
    from torchwheel.variants import RUNNING_PYTHON

    def merit(cell: Cell) -> tuple[object, ...]:
        minor = int(cell.python.removesuffix("t").partition(".")[2])
        is_usual = not cell.python.endswith("t")
        return cell.torch.release, cell.python == RUNNING_PYTHON, is_usual, minor

    cells = [cell for cell in load_plan(root).select([pattern]) if not cell.is_cross]
    if not cells:
        raise UsageError(
            f"every cell of {pattern!r} is for another processor, and `dev` runs what it builds",
            fix="add this machine's to `platforms`, or use `torchwheel build`",
        )
    own = (cell for cell in cells if cell.target.name == cells[0].target.name)
    return max(own, key=merit).id, len(cells)
