"""Every build starts in an empty folder, but for the objects that are known to be good.

Ninja trusts mtimes and knows only the files that it was told of, so nothing rests on it alone.
CMake, the generators and the linker always run again. An object stays if each file that the
compiler read for it has the same bytes, and ninja then still compares its command. What the
generators write is known only afterwards, so the objects that stayed are then looked at again.
"""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from torchwheel.build.stages.compile import ninja_deps
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import DiskFullError
from torchwheel.system import storage
from torchwheel.system.git import Checkout

# These reach an object only through a generated file or a flag, and both are compared.
_INERT = re.compile(r"\.(pyi?|md|rst|toml)$")
_HEADER = re.compile(r"\.(h|hh|hpp|hxx|cuh|in[cl])$")
_UNKNOWN = "unknown"


class StaleObjectsError(Exception):
    """The build has used an object that it should not have. The next one keeps none."""


@dataclass(frozen=True)
class _Ledger:
    """`staged` has each source file's state, and `objects` a hash of all that each one read."""

    made_from: str | None = None
    staged: dict[str, str] = field(default_factory=dict)
    objects: dict[str, str] = field(default_factory=dict)
    headers: Sequence[str] = ()  # that were there after the build, since a new one can hide another


@dataclass(frozen=True)
class BuildFolder:
    """For the sources in `trees`. It rests in `work`, and is at `path` while it is used."""

    work: Path
    trees: Sequence[Path]
    path: Path

    @functools.cached_property
    def staged(self) -> dict[str, str]:
        names = (tree / name for tree in self.trees for name in Checkout.whole(tree).files)
        return {str(it): storage.state_of(it) for it in names if not _INERT.search(it.name)}

    @property
    def layout(self) -> str:
        """It changes when a new file could hide a header, and not with the checkout's place."""
        return storage.digest([os.path.relpath(name, self.work) for name in self.staged])

    @contextlib.contextmanager
    def used(self, made_from: str | None, outside: dict[str, str]) -> Iterator[None]:
        """Adds to `outside` each file that the compilers read, and that torchwheel did not put.

        With no `made_from`, no object is kept. Raises StaleObjectsError.
        """
        resting = self.work / "build"
        resting.mkdir(exist_ok=True)
        if is_away := self.path != resting:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            resting.rename(self.path)
        try:
            with self._swept(made_from, outside):
                yield
        finally:
            if is_away and self.path.exists():
                self.path.rename(resting)
                self.path.symlink_to(resting)  # for the paths that the build has noted

    @contextlib.contextmanager
    def _swept(self, made_from: str | None, outside: dict[str, str]) -> Iterator[None]:
        """The tools clean up after an error or Ctrl-C, but not after `kill -9` or a full disk."""
        stamp = self.work / "objects.json"
        last = _read_ledger(stamp)
        kept = {path: path.stat().st_mtime_ns for path in self._sweep(last, made_from)}
        started = self.work / "started"
        started.touch()
        stamp.unlink(missing_ok=True)
        is_sound = True
        try:
            yield
        except (BuildError, OSError) as error:
            is_sound = isinstance(error, BuildError) and not isinstance(error, DiskFullError)
            raise
        finally:
            if is_sound:
                needs = self._needs()
                read = _hashes(needs)
                for file in (it for it in read if not it.is_relative_to(self.work)):
                    # What was edited meanwhile may have been read before the edit or after it.
                    if not file.exists() or file.stat().st_ctime_ns > started.stat().st_ctime_ns:
                        read[file] = _UNKNOWN
                    if file.exists() and not file.is_relative_to(storage.cache_folder()):
                        outside[str(file)] = read[file]
                now = _Ledger(made_from, self.staged, _keys(needs, read), self._headers(read))
                reused = [it for it in kept if it.exists() and it.stat().st_mtime_ns == kept[it]]
                is_sound = not reused or _still_hold(reused, needs, last, now)
                if is_sound:
                    storage.write_atomically(stamp, json.dumps(asdict(now)))
        if not is_sound:
            raise StaleObjectsError

    def _headers(self, read: Iterable[Path]) -> list[str]:
        files = (file for tree in (*self.trees, self.path) for file in tree.rglob("*"))
        return _headers_among(files, read)

    def _sweep(self, last: _Ledger, made_from: str | None) -> set[Path]:
        """Returns the objects that stay."""
        good: set[Path] = set()
        if made_from and last.made_from == made_from and last.staged.keys() == self.staged.keys():
            needs = self._needs()
            read = _hashes(needs)
            edited = {name for name, state in self.staged.items() if last.staged[name] != state}
            # Any other file can be read unseen: by `.incbin`, or as a list of flags.
            if edited <= set(map(str, read)):
                keys = _keys(needs, read).items()
                good = {Path(name) for name, key in keys if last.objects.get(name) == key}
        ninjas = {log for name in (".ninja_deps", ".ninja_log") for log in self.path.rglob(name)}
        storage.keep_only(self.path, good and good | ninjas)
        return set(filter(Path.is_file, good))

    def _needs(self) -> dict[Path, list[Path]]:
        logs = map(ninja_deps.read, self.path.rglob(".ninja_deps"))
        normal = functools.cache(lambda path: Path(os.path.normpath(path)))
        return {
            normal(output): [*map(normal, inputs)]
            for log in logs
            for output, inputs in log.items()
            if output.suffix == ".o"
        }


def _headers_among(files: Iterable[Path], read: Iterable[Path]) -> list[str]:
    names = {file.name for file in read}
    return sorted(str(it) for it in files if it.name in names or _HEADER.search(it.name))


def _still_hold(
    reused: Sequence[Path], needs: Mapping[Path, Sequence[Path]], last: _Ledger, now: _Ledger
) -> bool:
    """Only what those objects read counts: a build that failed has not got to all the others."""
    read = {file for it in reused for file in needs.get(it, ())}
    before, after = (_headers_among(map(Path, it.headers), read) for it in (last, now))
    return before == after and all(
        now.objects.get(it) == last.objects[it] for it in map(str, reused)
    )


def _read_ledger(stamp: Path) -> _Ledger:
    try:
        return _Ledger(**json.loads(storage.read_stamp(stamp) or "{}"))
    except (TypeError, ValueError):  # damaged, or from another release
        return _Ledger()


def _hashes(needs: Mapping[Path, Sequence[Path]]) -> dict[Path, str]:
    files = {file for inputs in needs.values() for file in inputs}
    return {file: storage.sha256_of(file) if file.is_file() else _UNKNOWN for file in files}


def _keys(needs: Mapping[Path, Sequence[Path]], read: Mapping[Path, str]) -> dict[str, str]:
    hashes = {output: [read[file] for file in inputs] for output, inputs in needs.items()}
    return {str(it): storage.digest(own) for it, own in hashes.items() if _UNKNOWN not in own}
