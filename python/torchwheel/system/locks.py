"""Keep `torchwheel clean` out of a folder while any build uses it.

Builds share the lock and cleaning needs it alone, which filelock's plain lock cannot express.
The kernel frees it if its holder is killed.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

_LOCK = ".torchwheel-in-use"


class OccupiedError(Exception):
    """Another process is using the folder."""


@contextlib.contextmanager
def in_use(*folders: Path) -> Iterator[None]:
    """Wait for any cleaning of these folders to end, then hold off the next."""
    with contextlib.ExitStack() as held:
        for folder in folders:
            # A cache that this user cannot write is still good to read.
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(_flock(folder / _LOCK, os.O_RDONLY, fcntl.LOCK_SH))
        yield


@contextlib.contextmanager
def vacant(folder: Path, other_locks: list[Path]) -> Iterator[None]:
    """Have the folder alone, and those of filelock's locks too. Raises OccupiedError."""
    with contextlib.ExitStack() as held:
        try:
            for path in (folder / _LOCK, *other_locks):
                held.enter_context(_flock(path, os.O_RDWR, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise OccupiedError from None
        yield


@contextlib.contextmanager
def _flock(path: Path, access: int, operation: int) -> Iterator[None]:
    """NFS grants an exclusive lock only on a file that is open for writing."""
    descriptor = os.open(path, access | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)
