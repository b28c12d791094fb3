"""Which files make up a project, and which commit they are from."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torchwheel.errors import TorchwheelError
from torchwheel.system import environ
from torchwheel.system.process import query
from torchwheel.system.storage import WORK_FOLDER, name_from

_LITTER = {".git", ".nox", ".tox", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_SUBMODULE_MODE = "160000"
_OLDEST_ZIP_TIME = 315532800  # 1980


def git(folder: Path, *arguments: str, stdin: str = "") -> str | None:
    """What git prints, or None if it fails or is not installed."""
    env = environ.inherited() | {"GIT_OPTIONAL_LOCKS": "0"}
    return query(["git", *arguments], cwd=folder, env=env, stdin=stdin)


@dataclass(frozen=True)
class Checkout:
    """The files that git does not ignore, or else all but the litter, relative to `top`.

    In git, `top` is the repository's, since a build may reach above its own folder.
    """

    top: Path
    files: tuple[str, ...]
    is_git: bool
    submodules: tuple[str, ...] = ()  # those that are checked out, at any depth
    outputs: tuple[str, ...] = ()  # what torchwheel writes, which git need not ignore

    @classmethod
    def scan(cls, root: Path, source: Path, outputs: Sequence[Path] = ()) -> Self:
        """List the project whose configuration is in `root` and whose extension is in `source`."""
        folder = Path(os.path.commonpath([root, source]))
        repository = _repository_of(folder)
        top = repository or folder
        names = _git_files(top) if repository else _walk(top, "")
        # Either can be a link, which git takes for a file.
        places = (it for path in (root / "dist", *outputs) for it in (path, path.resolve()))
        written = sorted({name_from(top, it) for it in places if top in it.parents})
        prefixes = tuple(f"{name}/" for name in written)
        kept = {
            name
            for name in names
            if not f"{name}/".startswith(prefixes) and WORK_FOLDER not in name.split("/")
        }
        files = sorted(name for name in kept if not name.endswith("/"))
        submodules = sorted(name.removesuffix("/") for name in kept if name.endswith("/"))
        return cls(top, tuple(files), repository is not None, tuple(submodules), tuple(written))

    @classmethod
    def whole(cls, folder: Path) -> Self:
        """All but the litter, whatever git thinks of it."""
        return cls(folder, tuple(sorted(_walk(folder, ""))), is_git=False)

    @property
    def is_unreadable(self) -> bool:
        """Whether git is missing, or refuses the repository, as it does another user's."""
        if self.is_git or top_of(self.top):
            return False
        return any(os.path.lexists(folder / ".git") for folder in (self.top, *self.top.parents))

    def matching(self, folder: Path, pattern: str) -> list[str]:
        """The files that a pattern finds from `folder`, also those that git ignores."""
        names: list[str] = []
        for path in folder.glob(pattern):
            name = name_from(self.top, path)
            if name.startswith("../") or _LITTER.union([WORK_FOLDER]) & set(name.split("/")):
                continue
            names += _walk(path, f"{name}/") if path.is_dir() and not path.is_symlink() else [name]
        return sorted(set(names))

    def ignored_in(self, folder: Path) -> list[Path]:
        """What is there and not among `files`. A folder stands for all that is in it."""
        options = ["-z", "--others", "--ignored", "--exclude-standard", "--directory"]
        listing = (git(folder, "ls-files", *options) if self.is_git else None) or ""
        paths = (folder / name for name in listing.split("\0") if name)
        return [path for path in paths if not _is_litter(path)]

    def absent_submodules(self) -> list[str]:
        """Those that git knows of and that are not checked out."""
        absent = []
        for place in ("", *self.submodules) if self.is_git else ():
            entries = (git(self.top / place, "ls-files", "-z", "--stage") or "").split("\0")
            links = [e.partition("\t")[2] for e in entries if e.startswith(_SUBMODULE_MODE)]
            absent += [Path(place, name).as_posix() for name in links]
        return [name for name in absent if name not in self.submodules]


@dataclass(frozen=True)
class Revision:
    """Outside git there is no commit. `dirty` says that the files differ from the commit's."""

    commit: str | None = None
    dirty: bool = False
    time: int = _OLDEST_ZIP_TIME
    tags: tuple[str, ...] = ()  # a project's version can come from these

    @classmethod
    def of(cls, checkout: Checkout) -> Self:
        top = checkout.top
        head = checkout.is_git and git(top, "log", "-1", "--no-show-signature", "--format=%H %ct")
        if not head:
            return cls()
        commit, time = head.split()
        not_written = [f":(exclude,literal){name}" for name in checkout.outputs]
        changes = git(
            top, "status", "--porcelain", "--", *not_written, f":(exclude,glob)**/{WORK_FOLDER}"
        )
        tags = git(top, "tag", "--points-at", "HEAD") or ""
        return cls(commit, bool(changes), int(time), tuple(tags.split()))

    @property
    def source_date_epoch(self) -> str:
        """The time to stamp on archives, so that one commit always gives the same bytes."""
        return os.environ.get("SOURCE_DATE_EPOCH") or str(max(self.time, _OLDEST_ZIP_TIME))


def top_of(folder: Path) -> Path | None:
    """The top of the repository that a folder is in."""
    top = git(folder, "rev-parse", "--show-toplevel")
    return Path(top.removesuffix("\n")) if top else None


def _repository_of(folder: Path) -> Path | None:
    """An sdist that is unpacked inside someone's repository is no part of it."""
    repository = top_of(folder)
    return repository if repository == folder or git(folder, "ls-files") else None


def _git_files(folder: Path, prefix: str = "") -> Iterator[str]:
    """The files, and with a slash at its end each repository inside this one."""
    listing = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if listing is None:
        problem = f"git cannot list the files in {folder}"
        raise TorchwheelError(problem, fix="run `git status` there to see why")
    for name in filter(None, listing.split("\0")):
        path = f"{folder}{os.sep}{name}"  # pathlib would take most of an idle `dev`'s time
        if os.path.isfile(path) or os.path.islink(path):  # noqa: PTH113, PTH114
            if "__pycache__/" not in name:
                yield prefix + name
        elif Path(path, ".git").exists():  # a submodule, or a repository that is not one yet
            yield (inner := f"{prefix}{name.rstrip('/')}/")
            yield from _git_files(Path(path), inner)


def _walk(folder: Path, prefix: str) -> Iterator[str]:
    for path in folder.iterdir():
        if _is_litter(path):
            continue
        if path.is_symlink() or path.is_file():
            yield prefix + path.name
        elif path.is_dir():
            yield from _walk(path, f"{prefix}{path.name}/")


def _is_litter(path: Path) -> bool:
    from_setuptools = path.parent.name == "build" and path.name.startswith(
        ("lib.", "temp.", "bdist.")
    )
    return (
        path.name in {*_LITTER, WORK_FOLDER}
        or from_setuptools
        or any((path / marker).is_file() for marker in ("pyvenv.cfg", "CMakeCache.txt"))
    )
