"""Fingerprints of all that goes into a wheel, so that a stale one never passes for fresh."""

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Self

from torchwheel import __version__, toolchain
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install.fetch import known_version
from torchwheel.plan import Cell, placeholders
from torchwheel.system import environ, storage
from torchwheel.system.git import Checkout, Revision, git
from torchwheel.wording import redact


@dataclass(frozen=True)
class Snapshot:
    """A cell's checkout at one moment.

    A clone lacks what `include` and a source's `path` bring, so `unversioned` has those apart: a
    hash for each pattern and source that is here.
    """

    root: Path
    checkout: Checkout
    revision: Revision
    contents: str
    included: tuple[str, ...] = ()
    unversioned: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def take(cls, root: Path, cell: Cell) -> Self:
        folders = [project.folder for project in cell.projects]
        checkout = Checkout.scan(root, Path(os.path.commonpath(folders)))
        named = {os.path.relpath(path, checkout.top) for path in _named_files(root, cell, checkout)}
        contents = _contents(checkout.top, sorted(named.union(checkout.files)))
        included, unversioned = set(), {}
        for pattern in cell.target.include:
            if names := sorted(set(checkout.matching(root, pattern)).difference(checkout.files)):
                included.update(names)
                unversioned[f"include {pattern}"] = _contents(checkout.top, names)
        for source in cell.target.sources:
            folder = root / source.path
            if source.path and folder.is_dir() and (files := Checkout.whole(folder).files):
                unversioned[placeholders.of_source(source.name)] = _contents(folder, files)
        revision = Revision.of(checkout, root / "dist")
        return cls(root, checkout, revision, contents, tuple(sorted(included)), unversioned)

    def fingerprint(self, cell: Cell) -> str:
        """The same on every machine: the sources, their revision, the settings and the tool."""
        # The Python is in the wheel's tag, and its default differs between machines.
        settings = [getattr(cell.target, k.name) for k in fields(cell.target) if k.name != "python"]
        portable = [os.path.relpath(s, self.root) if isinstance(s, Path) else s for s in settings]
        # The plan was read earlier than the files were, and they may have been edited since.
        planned = [replace(p, folder=Path(), pyproject=None) for p in cell.projects]
        return storage.digest(
            self.contents, self.revision, portable, planned, cell.torch, _the_tool()
        )

    def machine_fingerprint(self, cell: Cell, settings: IndexSettings) -> str:
        """What this machine adds: its toolchain, its variables, and where it gets torch."""
        scripts = filter(environ.BUILD_SCRIPT.search, self.checkout.files)
        settings = settings.configured(cell.target.torch_index, cell.target.extra_indexes)
        places = [settings.torch_index, settings.mirror, *settings.wheelhouses]
        wheels = (
            wheel for house in settings.wheelhouses for wheel in Path(house).glob("torch*.whl")
        )
        return storage.digest(
            self.unversioned,
            [known_version(source, self.root) for source in cell.target.sources if source.git],
            toolchain.identity(cell.at({placeholders.PROJECT: self.root})),
            environ.build_flags(),
            environ.named_in(self.checkout.top / name for name in scripts),
            [redact(place or "") for place in places],
            sorted((wheel.name, wheel.stat().st_ctime_ns) for wheel in wheels),
            git(self.checkout.top, "describe", "--tags") if self.checkout.is_git else None,
            cell.accelerator.is_present(),  # with a GPU, more can be checked
        )


def _named_files(root: Path, cell: Cell, checkout: Checkout) -> Iterator[Path]:
    """What the configuration points at, which counts even if git ignores it."""
    yield from filter(None, (cell.target.smoke, *(project.pyproject for project in cell.projects)))
    for word in cell.target.test_command:
        if word.startswith("{project}/"):
            path = root / word.removeprefix("{project}/").partition("::")[0]
            if not (root.is_relative_to(path) or _has_files_in(checkout.files, checkout.top, path)):
                yield from _files_in(path)


def _has_files_in(names: Sequence[str], top: Path, folder: Path) -> bool:
    prefix = os.path.relpath(folder, top) + "/"
    return folder == top or any(name.startswith(prefix) for name in names)


def _files_in(path: Path) -> list[Path]:
    found = [path] if path.is_file() else sorted(path.rglob("*"))
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def _contents(top: Path, names: Sequence[str]) -> str:
    """By content, since an edit can keep size and mtime."""
    entries: list[object] = []
    for name in names:
        path = top / name
        if path.is_symlink():
            entries.append((name, path.readlink()))
        if path.is_file():
            entries.append((name, storage.sha256_of(path), path.stat().st_mode & 0o100))
        elif path.is_dir() and not _has_files_in(names, top, path.resolve()):
            # A link to what is not the project's. It may be a data set, so it is not read.
            entries += [(file.name, file.stat().st_ctime_ns) for file in _files_in(path)]
    return storage.digest(entries)


@functools.cache
def _the_tool() -> str:
    """Its files too, because a tool that is installed from git changes under one version."""
    package = Path(__file__).parents[1]
    names = [str(file.relative_to(package)) for file in _files_in(package)]
    return storage.digest(__version__, _contents(package, names))
