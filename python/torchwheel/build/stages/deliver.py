"""Move a wheel that passed every check into `dist/`."""

import errno
import os
import shutil
from pathlib import Path

from torchwheel.build.records import Record
from torchwheel.system.storage import Workspace


def deliver(file: Path, record: Record, workspace: Workspace) -> None:
    # The record goes first: without its file it is harmless, since it names the bytes.
    record.save(workspace.record(record.file))
    workspace.dist.mkdir(exist_ok=True)
    _move(file, workspace.dist / record.file)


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
