"""Other people's sources, copied into the work folder, since a build may write in them."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from torchwheel.build.stages.sources.mirror import mirror
from torchwheel.install import Uv
from torchwheel.install.fetch import Fetcher, fetched_folder
from torchwheel.install.pylock import Lock
from torchwheel.plan.config.sources import DeclaredSource
from torchwheel.system import Log, locks, storage
from torchwheel.system.git import Checkout


@dataclass(frozen=True)
class StagedSource:
    """`version` is its commit or hash, and `copied` has the state of each original."""

    folder: Path
    version: str
    copied: Mapping[Path, str]


def stage_declared(
    sources: Iterable[DeclaredSource], root: Path, work: Path, uv: Uv, lock: Lock | None
) -> dict[str, StagedSource]:
    staged = {}
    for source in sources:
        original, version = Fetcher(source, root, uv).fetch(lock)
        folder = work / "sources" / source.name
        staged[source.name] = StagedSource(folder, version, _copy(original, folder))
    return staged


def keep_downloads(work: Path, inputs: str, log: Log) -> None:
    """Cache what FetchContent got by itself, so that the same inputs build offline anywhere."""
    kept = {}
    for name, folder in _downloads(work).items():
        log.note(f"the build downloads {name} by itself; declare it as [sources.{name}] to lock it")
        files = Checkout.whole(folder).files
        hashes = [storage.sha256_of(folder / file) for file in files if (folder / file).is_file()]
        kept[name] = f"{name}-{storage.digest(files, hashes)}"
        locks.fill_once(fetched_folder() / kept[name], lambda to, it=folder: _copy(it, to / "tree"))  # type: ignore[misc]
    if kept:
        storage.write_atomically(_memo(inputs), json.dumps(kept))


def stage_kept_downloads(work: Path, inputs: str, log: Log) -> dict[str, Path]:
    kept: Mapping[str, str] = json.loads(storage.read_stamp(_memo(inputs)) or "{}")
    staged = {}
    for name, entry in kept.items():
        if (fetched_folder() / entry / ".complete").exists():
            log.note(f"{name} is the copy that an earlier build of these very inputs downloaded")
            staged[name] = work / "sources" / name
            _copy(fetched_folder() / entry / "tree", staged[name])
    return staged


def _memo(inputs: str) -> Path:
    return fetched_folder() / f"downloads-{inputs}"


def _downloads(work: Path) -> dict[str, Path]:
    caches = (path.read_text(errors="replace") for path in (work / "build").rglob("CMakeCache.txt"))
    bases = [
        base
        for text in caches
        for base in re.findall(r"(?m)^FETCHCONTENT_BASE_DIR:\w+=(.+)$", text)
    ]
    folders = (folder for base in bases for folder in sorted(Path(base).glob("*-src/")))
    return {it.name.removesuffix("-src"): it for it in folders if any(it.iterdir())}


def _copy(original: Path, copy: Path) -> dict[Path, str]:
    copy.mkdir(parents=True, exist_ok=True)
    return mirror(Checkout.whole(original), copy, {})
