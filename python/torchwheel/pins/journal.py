"""Write several files all together or not at all, even if the process is killed.

A journal names the files. Each gets its new text beside it, and a link to its old one, so that
undoing needs no disk space. Then come the renames. Whoever finds a journal
finishes the work if a rename has happened, and otherwise clears it away.
"""

import contextlib
import hashlib
import json
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from torchwheel.errors import UsageError
from torchwheel.pins.reading.document import Document
from torchwheel.system import storage

FORMAT = 1
_NAME = ".torchwheel-bump.json"
# Windows removes no link to a file that another program has open, so there it takes a copy.
_twin: Callable[[Path, Path], object] = shutil.copy if os.name == "nt" else storage.link_or_copy


class _Hashes(NamedTuple):
    old: str
    new: str


def write(root: Path, texts: Mapping[Document, str]) -> None:
    if not texts:
        return
    paths = [document.path for document in texts]
    with _alone():
        _refuse_obstacles(texts)
        try:
            hashes = {
                storage.name_from(root, it.path): [
                    hashlib.sha256(it.encode(each)).hexdigest() for each in (it.text, text)
                ]
                for it, text in texts.items()
            }
            _save(root / _NAME, json.dumps({"format": FORMAT, "files": hashes}).encode())
            for document, text in texts.items():
                _write_like(document.path, document.encode(text))
                _twin(document.path, _old(document.path))
            for path in paths:
                _new(path).replace(path)
        except BaseException:
            # Should this fail too, the journal stays, and the next run finishes the bump.
            for path in filter(_has_moved, paths):
                _twin(path, _new(path))
                _old(path).replace(path)
            _clear(root, paths)
            raise
        _clear(root, paths)


def recover(root: Path) -> list[str]:
    """Returns what there is to tell, which is nothing unless a bump was cut short."""
    if not (root / _NAME).exists():
        return []
    with _alone():
        hashes = _read(root)
        now = {path: storage.sha256_of(path) for path in hashes if path.is_file()}
        moved, told = list(filter(_has_moved, hashes)), []
        # Putting a file back, as `git checkout` does, is taken for a wish to undo the rest.
        if moved and not any(now.get(path) == hashes[path].old for path in moved):
            told.append("a bump was cut short, and is now finished")
            for path in (path for path in hashes if _new(path).exists()):
                if now.get(path) == hashes[path].old:
                    _new(path).replace(path)
                else:
                    name = storage.name_from(root, path)
                    told.append(f"but for {name}, which has changed since")
        elif moved or any(_new(path).exists() for path in hashes):
            told.append("a bump was cut short, and is now undone")
            for path in (path for path in moved if now.get(path) == hashes[path].new):
                _old(path).replace(path)
        _clear(root, list(hashes))
    return told


def _read(root: Path) -> dict[Path, _Hashes]:
    try:
        document = json.loads(storage.read_stamp(root / _NAME) or "")
        if document["format"] > FORMAT:
            raise UsageError(f"{_NAME} is from a newer torchwheel", fix="run `check` with that one")
        return {root / name: _Hashes(*pair) for name, pair in document["files"].items()}
    except (ValueError, TypeError, KeyError, AttributeError):
        return {}  # it was cut short itself, and so before any other file was written


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    """Or a `check` would take a bump that is under way for one that was cut short."""
    from torchwheel.system import locks  # slow to import, and `check` seldom needs it

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, UsageError):  # a bump needs no cache otherwise
            held.enter_context(locks.locked(storage.cache_folder() / "requires" / "bump.lock"))
        yield


def _new(path: Path) -> Path:
    return path.with_name(f".{path.name}.torchwheel-new")


def _old(path: Path) -> Path:
    return path.with_name(f".{path.name}.torchwheel-old")


def _has_moved(path: Path) -> bool:
    return _old(path).exists() and not _new(path).exists()


def _clear(root: Path, paths: Sequence[Path]) -> None:
    """In this order no file seems to have moved that has not."""
    for leftover in (*map(_old, paths), *map(_new, paths), root / _NAME):
        if leftover.exists():  # its folder may be read-only
            leftover.unlink()


def _refuse_obstacles(documents: Iterable[Document]) -> None:
    obstacles = []
    for document in documents:
        if not _is_writable(document.path):
            obstacles.append(f"{document.name} is read-only")
        elif not _is_writable(document.path.parent):
            obstacles.append(f"the folder of {document.name} is read-only")
        elif document.path.read_bytes() != document.encode(document.text):
            obstacles.append(f"{document.name} was changed while the indexes were being asked")
    if obstacles:
        raise UsageError(
            "not every file can be written, so none was",
            evidence="\n".join(obstacles),
            fix="make them writable, or name them in `ignore-pins`, and bump again",
        )


def _is_writable(path: Path) -> bool:
    """Root may write anything, but a mode without `w` is still its owner's wish."""
    if sys.platform == "win32":  # where "read-only" on a folder only means that it has an icon
        return os.access(path, os.W_OK)
    anyone = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & anyone)


def _write_like(model: Path, data: bytes) -> None:
    status, path = model.stat(), _new(model)
    path.touch(0o600)
    _save(path, data)
    if sys.platform != "win32":
        with contextlib.suppress(PermissionError):  # only root gives files away
            os.chown(path, status.st_uid, status.st_gid)
    shutil.copymode(model, path)


def _save(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
