"""Move a wheel that passed every check into `dist/`."""

import errno
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from torchwheel import storage
from torchwheel.job import Checks
from torchwheel.plan import Cell
from torchwheel.records import Record
from torchwheel.wheels import Wheel


def deliver(
    wheel: Wheel, cells: Sequence[Cell], checks: Checks, workspace: storage.Workspace
) -> Record:
    record = Record(
        file=wheel.path.name,
        sha256=storage.sha256_of(wheel.path),
        size=wheel.path.stat().st_size,
        distribution=wheel.name,
        version=wheel.version,
        target=cells[0].target.name,
        torch=str(cells[0].torch),
        cells=[cell.id for cell in cells],
        checked=list(dict.fromkeys(checks.passed)),
        not_checked=list(dict.fromkeys(checks.skipped)),
        notes=list(dict.fromkeys(checks.notes)),
    )
    # The record goes first: without its wheel it is harmless, since it names the bytes.
    record.save(workspace.record(record.file))
    workspace.dist.mkdir(exist_ok=True)
    _move(wheel.path, workspace.dist / record.file)
    return record


def _move(file: Path, destination: Path) -> None:
    with file.open("rb") as opened:
        os.fsync(opened.fileno())
    try:
        file.replace(destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # dist/ is a mount of its own, so the copy that is renamed has to be made there.
        partial = destination.with_name(f".{destination.name}.partial")
        try:
            shutil.copyfile(file, partial)
            partial.replace(destination)
        finally:
            partial.unlink(missing_ok=True)
