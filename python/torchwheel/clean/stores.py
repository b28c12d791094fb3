"""What torchwheel stored and can make again, and how it is removed.

The cache may be a folder that holds other things, even under the same names. So nothing counts as
ours for lying in it: an entry has to be in one of our sections, and be named as we name them.
"""

import re
import stat
import sys
from dataclasses import dataclass
from pathlib import Path

from torchwheel.system import locks, storage
from torchwheel.variants.names import TARGET_NAME

_DIGEST = "[0-9a-f]{16}"  # from storage.digest
# For each folder of the cache: what it holds, and how our entries in it are named.
CACHE_SECTIONS = {
    "toolchains": ("compilers and CUDA toolkits", rf"[a-z][a-z0-9.-]*-{_DIGEST}"),
    "toolchains/conda": ("conda-forge downloads", "listings|packages"),
    "fetched": ("sources that builds need", rf"[\w.+-]+-{_DIGEST}"),
    "ccache": ("compiled objects", "torchwheel"),
    "bytecode": ("Python bytecode", rf"[\w.]+-{_DIGEST}"),
    "exports/v1": ("symbols of torch builds", rf"({_DIGEST}|2\.\d+\.\d+[\w.+]*)\.zip"),
    "tool": ("torchwheel's own venvs", _DIGEST),
    "sources": ("cached answers of indexes", _DIGEST),
    "offers": ("index pages of an earlier torchwheel", _DIGEST),
    "requires": ("requirements of wheels", _DIGEST),
    "test-wheels": ("wheels for torchwheel's tests", _DIGEST),
}
_WORK_SECTIONS = {"work": "venvs and build folders", "logs": "build logs"}
_OF_A_CELL = rf"{TARGET_NAME}-torch\d+\.\d+\.\d.*"
_BEING_REMOVED = ".removing"


@dataclass(frozen=True)
class Section:
    """The entries of one folder that are ours."""

    folder: Path
    holds: str
    entries: tuple[Path, ...]


def project_sections(workspace: storage.Workspace) -> list[Section]:
    """Neither `records` nor `dist/` is among them: they are a build's results."""
    sections = []
    for name, holds in _WORK_SECTIONS.items():
        folder = workspace.folder / name
        # A link may lead to a scratch disk that is shared with other things.
        is_elsewhere = folder.is_symlink() or workspace.folder.is_symlink()
        sections.append(_section(folder, holds, _OF_A_CELL if is_elsewhere else ".+"))
    return [section for section in sections if section.entries]


def parts_sections(workspace: storage.Workspace) -> list[Section]:
    """Results too, but only a later merge needs them, and they are as large as the bundles."""
    section = _section(workspace.parts, "builds for bundles", _OF_A_CELL)
    return [section] if section.entries else []


def cache_sections() -> list[Section]:
    cache = storage.cache_folder()
    sections = (_section(cache / name, *kind) for name, kind in CACHE_SECTIONS.items())
    return [section for section in sections if section.entries]


def free(store: Path, sections: list[Section]) -> None:
    """Raises TimeoutError, having removed nothing, if a build is using the folder `store`."""
    entries = [entry for section in sections for entry in section.entries]
    held = [entry for entry in entries if entry.suffix == ".lock" and entry.is_file()]
    with locks.vacant(store, held):
        # What an interrupted run left goes first, to clear its name. Locks go last.
        for entry in sorted(entries, key=lambda e: (e in held, e.suffix != _BEING_REMOVED)):
            _remove(entry)


def _section(folder: Path, holds: str, names: str) -> Section:
    ours = re.compile(rf"({names})(\.lock|{re.escape(_BEING_REMOVED)})?")
    running = Path(sys.prefix).resolve()
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    found = [e for e in entries if ours.fullmatch(e.name) and e.resolve() != running]
    return Section(folder, holds, tuple(found))


def _remove(entry: Path) -> None:
    if entry.is_dir() and not entry.is_symlink() and entry.suffix != _BEING_REMOVED:
        # Stamps inside say that it is complete, so half of it must never be found by its name.
        entry = entry.rename(entry.with_name(entry.name + _BEING_REMOVED))
    try:
        storage.remove(entry)
    except PermissionError:
        _make_writable(entry)
        storage.remove(entry)


def _make_writable(folder: Path) -> None:
    """Folders only: a file may be a hard link, whose mode is also that of uv's copy."""
    folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
    for child in folder.iterdir():
        if child.is_dir() and not child.is_symlink():
            _make_writable(child)
