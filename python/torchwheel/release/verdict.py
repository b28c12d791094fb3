"""The stored proof that a set of files passed, which is all that `publish` trusts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from torchwheel.errors import TorchwheelError
from torchwheel.release.files import File, strays
from torchwheel.system import storage
from torchwheel.system.storage import Workspace

FORMAT = 1

_RUN_RELEASE = "run `torchwheel release`"


def location(workspace: Workspace) -> Path:
    """Among the records, so that it travels between machines as they do."""
    return workspace.record("release")


def grant(
    workspace: Workspace,
    files: Sequence[File],
    hashes: Sequence[str],
    *,
    is_addition: bool = False,
    emulated: Mapping[str, Sequence[str]] = {},
) -> None:
    """An addition to a release says nothing of the other files in `dist/`.

    `emulated` has, by file, the checks that have passed only under an emulator.
    """
    entries = [
        {"file": file.name, "sha256": sha256, "part": file.part, "destination": file.destination}
        | ({"emulated": emulated[file.name]} if emulated.get(file.name) else {})
        for file, sha256 in zip(files, hashes, strict=True)
    ]
    more = {"addition": True} if is_addition else {}
    text = json.dumps({"format": FORMAT, "files": entries, **more}, indent=2)
    storage.write_atomically(location(workspace), text + "\n")


def withdraw(workspace: Workspace) -> None:
    location(workspace).unlink(missing_ok=True)


def passed_files(workspace: Workspace) -> list[File]:
    """Raises unless `dist/` is, byte for byte, what passed."""
    path, dist = location(workspace), workspace.dist
    if not path.exists():
        raise TorchwheelError("no release has passed in this folder", fix=_RUN_RELEASE)
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            problem = "the release was checked by a newer torchwheel"
            raise TorchwheelError(problem, fix=f"upgrade this one, or {_RUN_RELEASE} with it")
        entries = {Path(entry["file"]).name: entry for entry in document["files"]}
        differences = list(_differences(dist, {name: e["sha256"] for name, e in entries.items()}))
        if not document.get("addition"):
            differences += [f"added: {name}" for name in strays(dist, entries)]
        kinds = {name: (entry["part"], entry["destination"]) for name, entry in entries.items()}
    except (ValueError, TypeError, KeyError):
        raise TorchwheelError(f"{path} is damaged", fix=f"{_RUN_RELEASE} again") from None
    if differences:
        problem = "dist/ has changed since the release passed"
        raise TorchwheelError(problem, evidence="\n".join(differences), fix=f"{_RUN_RELEASE} again")
    return [File.read(dist / name, *kind) for name, kind in kinds.items()]


def _differences(dist: Path, hashes: dict[str, str]) -> Iterator[str]:
    for name, sha256 in hashes.items():
        if not (dist / name).is_file():
            yield f"gone: {name}"
        elif storage.sha256_of(dist / name) != sha256:
            yield f"changed: {name}"
