"""The stored proof that a set of files passed, which is all that `publish` trusts."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from torchwheel.errors import TorchwheelError
from torchwheel.plan.graph import Part
from torchwheel.release.files import File, strays
from torchwheel.system import storage
from torchwheel.system.storage import Workspace

FORMAT = 1

_RUN_RELEASE = "run `torchwheel release`"


@dataclass(frozen=True)
class Entry:
    """One file that passed."""

    file: str
    sha256: str
    part: Part
    destination: str


def location(workspace: Workspace) -> Path:
    """Among the records, so that it travels between machines as they do."""
    return workspace.record("release")


def grant(workspace: Workspace, entries: Iterable[Entry]) -> None:
    document = {"format": FORMAT, "files": list(map(asdict, entries))}
    storage.write_atomically(location(workspace), json.dumps(document, indent=2) + "\n")


def withdraw(workspace: Workspace) -> None:
    location(workspace).unlink(missing_ok=True)


def passed_files(workspace: Workspace) -> list[File]:
    """Raises unless `dist/` is, byte for byte, what passed."""
    entries = _load(workspace)
    if differences := list(_differences(workspace.dist, entries)):
        raise TorchwheelError(
            "dist/ has changed since the release passed",
            evidence="\n".join(differences),
            fix=f"{_RUN_RELEASE} again",
        )
    return [File.read(workspace.dist / e.file, e.part, e.destination) for e in entries]


def _load(workspace: Workspace) -> list[Entry]:
    if not (path := location(workspace)).exists():
        raise TorchwheelError("no release has passed in this folder", fix=_RUN_RELEASE)
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            problem = "the release was checked by a newer torchwheel"
            raise TorchwheelError(problem, fix=f"upgrade this one, or {_RUN_RELEASE} with it")
        return [
            Entry(Path(entry["file"]).name, entry["sha256"], entry["part"], entry["destination"])
            for entry in document["files"]
        ]
    except (ValueError, TypeError, KeyError):
        raise TorchwheelError(f"{path} is damaged", fix=f"{_RUN_RELEASE} again") from None


def _differences(dist: Path, entries: list[Entry]) -> Iterator[str]:
    for entry in entries:
        if not (dist / entry.file).is_file():
            yield f"gone: {entry.file}"
        elif storage.sha256_of(dist / entry.file) != entry.sha256:
            yield f"changed: {entry.file}"
    yield from (f"added: {name}" for name in strays(dist, {entry.file for entry in entries}))
