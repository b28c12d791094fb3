"""Where things are kept, and how they are written so that a crash leaves nothing half done."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from torchwheel.errors import UsageError

WORK_FOLDER = ".torchwheel"


def cache_folder() -> Path:
    """The cache that all of a user's projects share."""
    chosen = os.environ.get("TORCHWHEEL_CACHE_DIR")
    is_in_home = chosen.startswith("~") if chosen else not os.environ.get("XDG_CACHE_HOME")
    if is_in_home and not with_home("~").is_absolute():
        problem = "there is no place for the cache: HOME is not set, and this user has no home"
        raise UsageError(problem, fix="set HOME, or TORCHWHEEL_CACHE_DIR and UV_CACHE_DIR")
    return with_home(chosen).absolute() if chosen else platformdirs.user_cache_path("torchwheel")


def with_home(path: str | Path) -> Path:
    """A user with no home gets a path to nothing, where pathlib would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def name_from(folder: Path, path: Path) -> str:
    """The way from a folder to a path, with `/` on every system, as in git and in patterns."""
    return os.path.relpath(path, folder).replace(os.sep, "/")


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

    @property
    def parts(self) -> Path:
        """Of bundles, each in the folder of its group of cells."""
        return self.folder / "records" / "parts"

    @property
    def times(self) -> Path:
        """What `list --times` has printed on other machines."""
        return self.folder / "times"

    def test_runs(self, sha256: str) -> Path:
        """Of one wheel. No two machines write one file here, so copying merges them."""
        return self.folder / "records" / "tested" / sha256

    def debug_symbols(self, wheel_name: str) -> Path:
        return self.folder / "debug" / wheel_name.removesuffix(".whl")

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


def state_of(path: Path) -> str:
    """What a copy of a file or link must keep. By content, since an edit can keep the mtime."""
    if path.is_symlink():
        return f"link to {path.readlink()}"
    return f"{sha256_of(path)} {path.stat().st_mode & 0o100}" if path.is_file() else "absent"


def read_stamp(path: Path) -> str | None:
    """The text of a small file that may not be there."""
    try:
        return path.read_text(encoding="utf-8")
    except (FileNotFoundError, NotADirectoryError, UnicodeDecodeError):
        return None


@contextlib.contextmanager
def replacing(path: Path, *, published: bool = False) -> Iterator[Path]:
    """Yields a file to write, which takes the place of `path` in one step if the block ends well.

    A published file is flushed to the disk first. Its writers take turns, so its temporary name is
    always the same, and the next run clears away what a killed one left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{'' if published else os.urandom(4).hex()}partial")
    try:
        yield partial
        if published:
            # Windows flushes only what is open for writing.
            with partial.open("r+b" if os.name == "nt" else "rb") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes, *, published: bool = False) -> None:
    with replacing(path, published=published) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """On the same file system, so that what is made there can be renamed into place."""
    scratch = emptied(folder / f"partial-{os.urandom(8).hex()}")  # a name that `clean` knows
    try:
        yield scratch
    finally:
        remove(scratch)


def link_or_copy(file: str | Path, copy: str | Path) -> None:
    try:
        os.link(file, copy)
    except OSError:  # a file system without hard links
        shutil.copy2(file, copy)


def remove(path: Path) -> None:
    """Remove a file, link or folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def keep_only(folder: Path, files: Collection[Path]) -> None:
    """Remove all else that is in the folder."""
    folders = {parent for file in files for parent in file.parents}

    def sweep(path: Path) -> None:
        if path in folders and path.is_dir() and not path.is_symlink():
            for entry in path.iterdir():
                sweep(entry)
        elif path not in files or (path.is_dir() and not path.is_symlink()):
            remove(path)

    for entry in folder.iterdir() if folder.is_dir() else ():
        sweep(entry)


def emptied(folder: Path) -> Path:
    remove(folder)
    folder.mkdir(parents=True)
    return folder
