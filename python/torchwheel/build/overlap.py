"""Variants with different names and the same files, which pip installs one over the other."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from torchwheel.build.records import Record
from torchwheel.build.result import Result
from torchwheel.findings import Finding, Severity
from torchwheel.system.storage import Workspace
from torchwheel.wheel.archive import BUILD_INFO_IN_PACKAGE, UnreadableError, open_archive
from torchwheel.wheel.built import Wheel

_FIX = (
    "run `torchwheel init --helpers` and load the library through the loader, which tells the user "
    'what to uninstall; or set destination = "index", which gives them one name'
)
_LOADERS_OWN = b"TORCHWHEEL_SKIP_CHECKS"
_IMPORTS_LOADER = re.compile(rb"(?m)^\s*(from|import) [^#\n]*\b_loader\b")


def overlaps(dist: Path, records: Sequence[Record]) -> Iterator[Finding]:
    """One warning for each two names, unless a loader in both would tell the user."""
    firsts = {
        (canonicalize_name(it.distribution), it.target): it
        for it in reversed(records)
        if it.role == "extension"
    }
    for one, other in itertools.combinations(sorted(firsts), 2):
        # Two names for one target are a name of today, and one that it had before.
        if one[0] != other[0] and one[1] != other[1]:
            yield from _overlap(dist / firsts[one].file, dist / firsts[other].file)


def note_overlaps(workspace: Workspace, results: Sequence[Result]) -> None:
    """With any wheel in `dist/`, since each target may be built by a command of its own."""
    paths = (workspace.record(path.name) for path in sorted(workspace.dist.glob("*.whl")))
    in_dist = list(filter(None, map(Record.load, paths)))
    for result in (it for it in results if it.records and not it.error):
        own, *parent = result.records
        others = (it for it in in_dist if it.target != own.target)
        found = (it for other in others for it in overlaps(workspace.dist, [own, other]))
        if first := next(found, None):
            result.records = [own.adding(notes=[f"{first.message}; {first.fix}"]), *parent]


def _overlap(*paths: Path) -> Iterator[Finding]:
    try:
        one, other = wheels = [Wheel.read(path) for path in paths]
        shared = sorted(set(one.files) & set(other.files))
        if not shared or all(map(_uses_the_loader, wheels)):
            return
    except (UnreadableError, OSError):  # another build has just replaced it
        return
    message = (
        f"{one.name} and {other.name} overwrite each other's files, such as {shared[0]}, and pip "
        "installs both with no warning"
    )
    yield Finding("variants-overlap", None, message, _FIX, Severity.WARNING)


def _uses_the_loader(wheel: Wheel) -> bool:
    """A copy that nothing imports tells no one."""
    if not any(file.name == BUILD_INFO_IN_PACKAGE for file in wheel.files):
        return False
    with open_archive(wheel.path) as archive:
        names = [it.filename for it in archive.entries if it.filename.endswith(".py")]
        loaders = [name for name in names if name.endswith("/_loader.py")]
        return any(_LOADERS_OWN in (archive.data(name) or b"") for name in loaders) and any(
            _IMPORTS_LOADER.search(archive.data(name) or b"")
            for name in names
            if name not in loaders
        )
