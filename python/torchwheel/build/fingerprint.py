"""What a checkout holds at one moment, and the fingerprint of that."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Self

from torchwheel import __version__
from torchwheel.build.variables import Variables
from torchwheel.plan import Cell, placeholders
from torchwheel.system import storage
from torchwheel.system.git import Checkout, Revision


@dataclass(frozen=True)
class Snapshot:
    """A cell's checkout at one moment. `states` has each file's, by its name in the checkout.

    A clone lacks what `include` and a source's `path` bring, so `unversioned` has those apart: a
    hash for each pattern and source that is here.
    """

    root: Path
    checkout: Checkout
    revision: Revision
    contents: str
    states: Mapping[str, str]
    included: tuple[str, ...] = ()
    unversioned: Mapping[str, str] = field(default_factory=dict)
    local_sources: tuple[Checkout, ...] = ()

    @classmethod
    def take(cls, root: Path, cell: Cell, outputs: Sequence[Path] = ()) -> Self:
        """`outputs` are folders that are no more a part of the project than `dist/` is."""
        folders = [project.folder for project in cell.projects]
        checkout = Checkout.scan(root, Path(os.path.commonpath(folders)), outputs)
        top = checkout.top
        named = {os.path.relpath(path, top) for path in _named_files(root, cell, checkout)}
        states = _states(top, named.union(checkout.files))
        contents = _contents(top, states)
        included, unversioned, local_sources = set[str](), {}, []
        for pattern in cell.target.include:
            if own := _states(top, set(checkout.matching(root, pattern)) - set(checkout.files)):
                included.update(own)
                states |= own
                unversioned[f"include {pattern}"] = _contents(top, own)
        for source in cell.target.sources:
            folder = root / source.path
            if source.path and folder.is_dir() and (files := Checkout.whole(folder)).files:
                own = _states(folder, files.files)
                local_sources.append(files)
                states |= {os.path.relpath(folder / name, top): it for name, it in own.items()}
                unversioned[placeholders.of_source(source.name)] = _contents(folder, own)
        return cls(
            root=root,
            checkout=checkout,
            revision=Revision.of(checkout),
            contents=contents,
            states=states,
            included=tuple(sorted(included)),
            unversioned=unversioned,
            local_sources=tuple(local_sources),
        )

    @functools.cached_property
    def variables(self) -> Variables:
        own = replace(self.checkout, files=(*self.checkout.files, *self.included))
        files = ((it.top, name) for it in (own, *self.local_sources) for name in it.files)
        return replace(Variables.read_by(files), time=self.revision.source_date_epoch)

    def differs_from(self, copied: Mapping[Path, str]) -> bool:
        """Whether a file was in another state when it was copied for the build."""
        top = self.checkout.top
        return any(self.states.get(os.path.relpath(p, top), it) != it for p, it in copied.items())

    def fingerprint(self, cell: Cell) -> str:
        """The same on every machine: the sources, their revision, the settings and the tool."""
        return storage.digest(self.contents, self.revision, *map(self.asked_of, cell.bundled))

    def contents_of(self, states: Mapping[str, str]) -> str:
        """As `contents`, for some of the files."""
        return _contents(self.checkout.top, states)

    def asked_of(self, cell: Cell) -> list[object]:
        # The Python is in the wheel's tag, and its default differs between machines.
        # The compiler cache does not show in a wheel.
        names = (k.name for k in fields(cell.target) if k.name not in {"python", "compiler_cache"})
        settings = [getattr(cell.target, name) for name in names]
        portable = [os.path.relpath(s, self.root) if isinstance(s, Path) else s for s in settings]
        # The plan was read earlier than the files were, and they may have been edited since.
        planned = [replace(p, folder=Path(), pyproject=None) for p in cell.projects]
        return [portable, planned, cell.torch, _the_tool()]


def _named_files(root: Path, cell: Cell, checkout: Checkout) -> Iterator[Path]:
    """What the configuration points at, which counts even if git ignores it."""
    yield from filter(None, (cell.target.smoke, *(project.pyproject for project in cell.projects)))
    for word in cell.target.test_command:
        if word.startswith("{project}/"):
            path = root / word.removeprefix("{project}/").partition("::")[0]
            if not (root.is_relative_to(path) or _has_files_in(checkout.files, checkout.top, path)):
                yield from _files_in(path)


def _has_files_in(names: Iterable[str], top: Path, folder: Path) -> bool:
    prefix = os.path.relpath(folder, top) + "/"
    return folder == top or any(name.startswith(prefix) for name in names)


def _files_in(path: Path) -> list[Path]:
    found = [path] if path.is_file() else sorted(path.rglob("*"))
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def _states(top: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: storage.state_of(top / name) for name in sorted(names)}


def _contents(top: Path, states: Mapping[str, str]) -> str:
    """With what the links lead to."""
    behind_links: list[object] = []
    for path in filter(Path.is_symlink, map(top.joinpath, states)):
        if path.is_file():
            behind_links.append(storage.state_of(path.resolve()))
        elif path.is_dir() and not _has_files_in(states, top, path.resolve()):
            # It is not the project's. It may be a data set, so it is not read.
            behind_links += [(file.name, file.stat().st_ctime_ns) for file in _files_in(path)]
    return storage.digest(states, behind_links)


@functools.cache
def _the_tool() -> str:
    """Its files too, because a tool that is installed from git changes under one version."""
    package = Path(__file__).parents[1]
    names = [str(file.relative_to(package)) for file in _files_in(package)]
    return storage.digest(__version__, _contents(package, _states(package, names)))
