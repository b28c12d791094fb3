"""Locks between processes. The kernel frees each if its holder is killed."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from torchwheel.errors import TorchwheelError
from torchwheel.system.storage import emptied

_IN_USE = ".torchwheel-in-use"
_Held = contextlib.AbstractContextManager[object]


def locked(path: Path, while_waiting: Callable[[], object] | None = None) -> _Held:
    """`while_waiting` is called until the lock is free, and may raise to give up."""
    if not while_waiting:  # nox calls this too, and its own filelock may be too old for the rest
        return filelock.FileLock(path).acquire()
    return filelock.FileLock(path).acquire(cancel_check=lambda: bool(while_waiting()))


def fill_once(
    folder: Path, fill: Callable[[Path], object], while_waiting: Callable[[], None] | None = None
) -> Path:
    """Have `fill` populate a cache folder in place, unless an earlier call got to the end."""
    done = folder / ".complete"
    if not done.exists():
        with locked(folder.with_name(f"{folder.name}.lock"), while_waiting):
            if not done.exists():
                fill(emptied(folder))
                done.touch()
    return folder


@contextlib.contextmanager
def in_use(*folders: Path) -> Iterator[None]:
    """Keep `torchwheel clean` out of these folders, which any number of builds may share."""
    with contextlib.ExitStack() as held:
        for folder in folders:
            # A build goes on without it: a cache that cannot be written is still good to read.
            with contextlib.suppress(Exception):
                held.enter_context(_readers_and_writer(folder).read_lock())
        yield


@contextlib.contextmanager
def vacant(folder: Path, other_locks: list[Path]) -> Iterator[None]:
    """Have the folder alone, and those locks too. Raises TimeoutError at once if any is held."""
    import sqlite3

    with contextlib.ExitStack() as held:
        try:
            held.enter_context(_readers_and_writer(folder).write_lock(blocking=False))
        except sqlite3.Error as error:
            fix = "delete it when no build is running"
            raise TorchwheelError(
                f"{folder / _IN_USE} cannot be locked: {error}", fix=fix
            ) from None
        for path in other_locks:
            held.enter_context(filelock.FileLock(path, blocking=False))
        yield


def _readers_and_writer(folder: Path) -> "filelock.ReadWriteLock":
    return filelock.ReadWriteLock(folder / _IN_USE, is_singleton=False)
