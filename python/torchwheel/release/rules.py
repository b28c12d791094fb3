"""What every release is held to, wherever it goes."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from packaging.metadata import Metadata

from torchwheel.build import shallow
from torchwheel.build.records import Record
from torchwheel.findings import Finding, Severity
from torchwheel.plan import Cell
from torchwheel.release import bundle_size
from torchwheel.release.files import File
from torchwheel.wheel.archive import open_archive

MIB = 2**20
PYPI_SIZE_LIMIT = 100 * MIB

_LARGEST_SHOWN = 3


def no_strays(names: Sequence[str]) -> Iterator[Finding]:
    if names:
        message = "dist/ holds files that no cell of this commit builds:"
        command = shlex.join(["rm", "-r", *(f"dist/{name}" for name in names)])
        fix = f"move them elsewhere, or: {command}"
        yield Finding("stray-file", None, message, fix, details=tuple(names))


def one_version(files: Sequence[File]) -> Iterator[Finding]:
    for part in ("extension", "parent"):
        versions = _grouped((f.version.public, f.name) for f in files if f.part == part)
        if len(versions) > 1:
            message = f"the {part} has {len(versions)} versions:"
            fix = f"give every pyproject of the {part} the same version"
            yield Finding("one-version", None, message, fix, details=versions)


def true_version(path: Path) -> Iterator[Finding]:
    """The wheel itself says so, as the machine that built it may not be this one."""
    if path.suffix == ".whl":
        with open_archive(path) as archive:
            if archive.build_info().get(shallow.KEY):
                message = "its version was made up in a shallow clone"
                fix = f"where it is built, {shallow.FETCH}; then run `torchwheel build --force`"
                yield Finding("shallow-version", path.name, message, fix)


def one_revision(records: Sequence[Record]) -> Iterator[Finding]:
    again = "leave the checkout alone while the release is built, and run it again"
    revisions = _grouped((record.revision or "no commit", record.file) for record in records)
    if len(revisions) > 1:
        message = f"the files come from {len(revisions)} revisions:"
        yield Finding("one-revision", None, message, again, details=revisions)
    for record in records:
        if record.inputs is None:
            message = "the sources changed while it was built"
            fix = f"{again}; if the build or its tests write files, have git ignore those"
            yield Finding("one-revision", record.file, message, fix)
    if any(record.dirty for record in records):
        message = "the checkout has changes that are not committed, so no commit has these sources"
        fix = "commit or ignore what `git status` shows, and run it again"
        yield Finding("uncommitted", None, message, fix, Severity.WARNING)


def valid_metadata(file: File) -> Iterator[Finding]:
    problems = [f"{field!r} is unknown or malformed" for field in file.unparsed]
    try:
        Metadata.from_raw(file.metadata)
    except ExceptionGroup as group:
        problems += map(str, group.exceptions)
    if problems:
        message, fix = "its metadata is not valid:", "correct [project] in the pyproject"
        yield Finding("metadata", file.name, message, fix, details=tuple(problems))


def small_enough(file: File, cell: Cell) -> Iterator[Finding]:
    target = cell.target
    limit = target.size_limit or (PYPI_SIZE_LIMIT if file.destination == "pypi" else None)
    if limit is None or file.size <= limit:
        return
    whose = "`size-limit`" if target.size_limit else "PyPI's limit"
    total = sum(member.packed for member in file.members)
    largest = sorted(file.members, key=lambda member: -member.packed)[:_LARGEST_SHOWN]
    message = f"it is {binary_size(file.size)}, and {whose} is {binary_size(limit)}"
    shares = tuple(f"{member.packed / total:4.0%}  {member.name}" for member in largest)
    if not file.is_wheel:
        fix = "leave out of the sdist what the build does not need"
    elif file.part == "extension" and target.archs:
        fix = (
            f"each of its archs ({', '.join(map(str, target.archs))}) is a copy of every kernel, "
            "so list fewer, or compile with -Xfatbin=-compress-all"
        )
    else:
        fix = "strip debug information, and leave out what users do not need"
    if file.bundle and len(file.bundle.builds) > 1:
        shares = tuple(
            f"{size / total:4.0%}  {binary_size(size):>10}  "
            + (f"torch {' and '.join(map(str, users))}" if users else "every release")
            for users, size in bundle_size.room_by_builds(file).items()
        )
        if dropped := ", ".join(str(it.release) for it in bundle_size.to_drop(file, limit)):
            fix = (
                f"take releases out of `torch` (it fits without {dropped}), or give each a wheel "
                f'of its own, with destination = "index" and no `bundle`; else {fix}'
            )
        else:
            fix = f"the newest release alone is too large: {fix}"
    fix += "; if the index allows this project more, set `size-limit`"
    yield Finding("size", file.name, f"{message}; the largest parts are:", fix, details=shares)


def binary_size(size: int) -> str:
    """In the units in which PyPI states its limits."""
    return f"{size / MIB:.1f} MiB" if size >= MIB else f"{size / 1024:.1f} KiB"


def _grouped(pairs: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """A line for each value, with the files that have it."""
    names: dict[str, list[str]] = {}
    for value, name in pairs:
        names.setdefault(value, []).append(name)
    return tuple(f"{value}: {', '.join(files)}" for value, files in names.items())
