"""Where things are kept, and how they are written so that a crash leaves nothing half done."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock
import platformdirs

WORK_FOLDER = ".torchwheel"


def cache_folder() -> Path:
    """The cache that all of a user's projects share."""
    chosen = os.environ.get("TORCHWHEEL_CACHE_DIR")
    return (
        Path(chosen).expanduser().absolute()
        if chosen
        else platformdirs.user_cache_path("torchwheel")
    )


@dataclass(frozen=True)
class Workspace:
    """The folders that torchwheel writes in one checkout."""

    root: Path

    @property
    def folder(self) -> Path:
        return self.root / WORK_FOLDER

    @property
    def dist(self) -> Path:
        return self.root / "dist"

    def work(self, cell_id: str) -> Path:
        return self.folder / "work" / cell_id

    def log(self, cell_id: str) -> Path:
        return self.folder / "logs" / f"{cell_id}.log"

    def record(self, file_name: str) -> Path:
        return self.folder / "records" / f"{file_name}.json"

    def lock(self, name: str) -> Path:
        return self.folder / "work" / f"{name}.lock"

    def create(self) -> None:
        write_atomically(self.folder / ".gitignore", "*\n")
        for name in ("work", "logs", "records"):
            (self.folder / name).mkdir(exist_ok=True)


def digest(*parts: object) -> str:
    """A short hash of values that JSON or `str` can spell."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_stamp(path: Path) -> str | None:
    """The text of a small file that may not be there."""
    try:
        return path.read_text(encoding="utf-8")
    except (FileNotFoundError, NotADirectoryError, UnicodeDecodeError):
        return None


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Remove a file, link or folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def emptied(folder: Path) -> Path:
    remove(folder)
    folder.mkdir(parents=True)
    return folder


@contextlib.contextmanager
def locked(path: Path, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold a lock between processes, which the kernel frees if its holder is killed.

    `while_waiting` is called again and again until the lock is free, and may raise to give up.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    while True:
        try:
            lock.acquire(timeout=0.2)
            break
        except filelock.Timeout:
            while_waiting()
    try:
        yield
    finally:
        lock.release()


def fill_once(
    folder: Path, fill: Callable[[Path], None], while_waiting: Callable[[], None] = lambda: None
) -> Path:
    """Have `fill` populate a cache folder in place, unless an earlier call got to the end."""
    done = folder / ".complete"
    if not done.exists():
        with locked(folder.with_name(f"{folder.name}.lock"), while_waiting):
            if not done.exists():
                fill(emptied(folder))
                done.touch()
    return folder
