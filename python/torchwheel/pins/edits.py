"""Changes to files, written all together or not at all."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from torchwheel.errors import UsageError
from torchwheel.pins.document import Document, Span
from torchwheel.system import storage


@dataclass(frozen=True)
class Edit:
    """New text for a span of a document."""

    document: Document
    span: Span
    text: str


def applied(edits: Iterable[Edit]) -> dict[Document, str]:
    """The new text of each document that the edits make different. Edits do not overlap."""
    by_document: dict[Document, list[Edit]] = {}
    for edit in sorted(edits, key=lambda edit: (edit.document.name, edit.span)):
        by_document.setdefault(edit.document, []).append(edit)
    texts = {}
    for document, own in by_document.items():
        parts, done = [], 0
        for edit in own:
            parts += [document.text[done : edit.span[0]], edit.text]
            done = edit.span[1]
        if (text := "".join([*parts, document.text[done:]])) != document.text:
            texts[document] = text
    return texts


def write(texts: Mapping[Document, str]) -> None:
    """Every new file is complete on disk before the first one takes an old one's place.

    The old files are kept as links until the last is in place, so undoing needs no disk space.
    """
    _refuse_obstacles(texts)
    token = os.urandom(4).hex()
    paths = [document.path for document in texts]
    new, old = (
        {p: p.with_name(f".{p.name}.{token}.{age}") for p in paths} for age in ("new", "old")
    )
    try:
        for document, path in zip(texts, paths, strict=True):
            _write_like(path, new[path], document.encode(texts[document]))
            storage.link_or_copy(path, old[path])
        try:
            for path in paths:
                new[path].replace(path)
        except BaseException:
            for path in paths:
                # Popped first: should this fail too, the old file is not thrown away.
                if not new[path].exists():
                    old.pop(path).replace(path)
            raise
    finally:
        for leftover in (*new.values(), *old.values()):
            leftover.unlink(missing_ok=True)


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
    anyone = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & anyone)


def _write_like(model: Path, path: Path, data: bytes) -> None:
    status = model.stat()
    path.touch(0o600)
    path.write_bytes(data)
    with contextlib.suppress(PermissionError):  # only root gives files away
        os.chown(path, status.st_uid, status.st_gid)
    shutil.copymode(model, path)
