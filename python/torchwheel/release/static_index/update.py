"""Add wheels to an index's folder.

All is checked before the first write. Then come the files, the catalog and last the pages, each
in one rename, so a run that is cut short leaves no link without its file, and the next one ends it.
"""

import contextlib
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.utils import InvalidWheelFilename

from torchwheel.build.records import Record
from torchwheel.errors import TorchwheelError, UsageError
from torchwheel.plan.config.values import PYPI
from torchwheel.release.static_index import catalog, pages
from torchwheel.release.static_index.catalog import Entry
from torchwheel.release.static_index.front_page import rows_of
from torchwheel.system import locks, storage
from torchwheel.variants import Variant
from torchwheel.wheel.archive import open_archive


@dataclass(frozen=True)
class Update:
    """Places in the index. `found` lay there unlisted, and `withdrawn` were deleted by hand."""

    added: list[PurePosixPath]
    unchanged: list[PurePosixPath]
    found: list[PurePosixPath]
    withdrawn: list[PurePosixPath]
    total: int
    commands: Sequence[str] = ()  # that install this run's wheels, as on the front page


def update_index(folder: Path, wheels: Mapping[Path, Record]) -> Update:
    with locks.locked(folder / ".torchwheel-index.lock"):
        known = catalog.read_catalog(folder)
        present = set(_wheels_in(folder))
        found = {p: Entry.of(folder / p, p.parts[0]) for p in sorted(present - known.keys())}
        known |= found
        sources = {catalog.place_of(r.target, r.file): path for path, r in wheels.items()}
        _check_published(folder, [known[place] for place in sorted(present)], sources)
        _check_names(known, {place: wheels[path] for place, path in sources.items()})

        added = {p: Entry.of(path, p.parts[0]) for p, path in sources.items() if p not in present}
        known |= added
        listed = [known[place] for place in present | added.keys()]
        withdrawn = sorted(known.keys() - present - added.keys())
        texts = dict(pages.render(listed, (known[place] for place in withdrawn)))
        _check_pages_are_ours(folder, texts)

        for place in added:
            _copy(folder, sources[place], place, wheels[sources[place]].sha256)
        for entry in listed:
            sidecar = folder / f"{entry.place}.metadata"
            if not sidecar.exists():
                with open_archive(folder / entry.place) as archive:
                    _write(sidecar, archive.info_file("METADATA"))
        _write(folder / catalog.FILE_NAME, catalog.catalog_text(known.values()).encode())
        for place, text in texts.items():
            _write(folder / place, text.encode())
    unchanged = [place for place in sources if place in present]
    found_only = [place for place in found if place not in sources]
    commands = [*dict.fromkeys(_install_commands(listed, sources))]
    return Update(list(added), unchanged, found_only, withdrawn, len(listed), commands)


def _install_commands(listed: Sequence[Entry], places: Collection[PurePosixPath]) -> Iterator[str]:
    for target in sorted({place.parts[0] for place in places}):
        for row in rows_of([entry for entry in listed if entry.target == target]):
            if any(wheel.place in places for wheel in row.wheels):
                yield " && ".join(" ".join(lines) for lines in row.commands)


def _wheels_in(folder: Path) -> Iterator[PurePosixPath]:
    for path in folder.glob("*/*/*.whl"):
        place = PurePosixPath(path.relative_to(folder))
        with contextlib.suppress(InvalidWheelFilename):
            target = place.parts[0]
            if place == catalog.place_of(target, path.name) and _belongs(path, target):
                yield place


def _belongs(wheel: Path, target: str) -> bool:
    """A flavour can have any name, so only a wheel can say that a folder is one, or `pypi`."""
    if Variant(target).is_supported:
        return True
    with contextlib.suppress(TorchwheelError), open_archive(wheel) as archive:
        built = archive.build_info()
        return bool(built) and built.get("flavour", PYPI.name) == target
    return False


def _check_published(
    folder: Path, entries: list[Entry], sources: Mapping[PurePosixPath, Path]
) -> None:
    """Only the files of this run are hashed again, since an index grows to many gigabytes."""
    changed = [
        str(entry.place)
        for entry in entries
        if (folder / entry.place).stat().st_size != entry.size
        or (entry.place in sources and storage.sha256_of(folder / entry.place) != entry.sha256)
    ]
    if changed:
        raise TorchwheelError(
            f"files in {folder} have changed since they were published",
            evidence="\n".join(changed),
            fix="restore them, or delete them; one that dist/ still has is then copied again",
        )


def _check_names(known: Mapping[PurePosixPath, Entry], new: Mapping[PurePosixPath, Record]) -> None:
    taken = [str(p) for p, record in new.items() if p in known and known[p].sha256 != record.sha256]
    if taken:
        raise TorchwheelError(
            "nothing was added, because these names were published with other bytes",
            evidence="\n".join(taken),
            cause="users' locks and caches hold the hash of the published file",
            fix="raise the version and build again, or take those wheels out of dist/",
        )


def _check_pages_are_ours(folder: Path, texts: Mapping[PurePosixPath, str]) -> None:
    """Another tool's page may link to releases that lie elsewhere."""
    existing = [folder / place for place in texts if (folder / place).exists()]
    foreign = [page for page in existing if pages.SIGNATURE.encode() not in page.read_bytes()]
    if foreign:
        raise UsageError(
            f"{folder} has pages that torchwheel did not write, and would have to replace",
            evidence="\n".join(map(str, foreign)),
            fix="choose another folder, or move those pages away",
        )


def _copy(folder: Path, source: Path, place: PurePosixPath, sha256: str) -> None:
    with storage.replacing(folder / place, published=True) as partial:
        shutil.copyfile(source, partial)
        if storage.sha256_of(partial) != sha256:
            fix = "run this again when no build is running"
            raise TorchwheelError(f"{source} changed while it was being copied", fix=fix)
        # One that is left from other bytes, after the catalog was deleted, must not stay.
        (folder / f"{place}.metadata").unlink(missing_ok=True)


def _write(path: Path, data: bytes) -> None:
    """A file that would not change keeps its time, so that a sync does not upload it again."""
    if not path.exists() or path.read_bytes() != data:
        storage.write_atomically(path, data, published=True)
