"""A cell's environments, resolved once and saved as a PEP 751 lock.

The venvs of a cell resolve apart, and may disagree on a version, so each is a dependency group.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomlkit
from packaging.pylock import Pylock, PylockValidationError

from torchwheel.errors import BuildError
from torchwheel.plan import Cell
from torchwheel.system import read_toml, storage

_RELOCK = "run `torchwheel lock`, and commit the result"


def lock_path(root: Path, cell: Cell) -> Path:
    return root / "locks" / f"pylock.{cell.id.replace('.', '')}.toml"


@dataclass(frozen=True)
class Lock:
    """For each group, its packages as `name==version --hash=...`."""

    pins: Mapping[str, tuple[str, ...]]

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise BuildError(f"there is no locks/{path.name}", fix=_RELOCK)
        try:
            lock = Pylock.from_dict(read_toml(path))
        except (ValueError, PylockValidationError) as error:
            raise BuildError(f"locks/{path.name} is damaged: {error}", fix=_RELOCK) from None
        pins: dict[str, list[str]] = {group: [] for group in lock.dependency_groups or ()}
        for package in lock.packages:
            digests = [wheel.hashes for wheel in package.wheels or ()]
            digests += [package.sdist.hashes] if package.sdist else []
            hashes = [f"--hash={kind}:{value}" for d in digests for kind, value in d.items()]
            for group, members in pins.items():
                chosen = {"dependency_groups": {group}}
                if not package.marker or package.marker.evaluate(chosen, context="lock_file"):
                    members.append(" ".join([f"{package.name}=={package.version}", *hashes]))
        return cls({group: tuple(members) for group, members in pins.items()})

    def of(self, group: str) -> tuple[str, ...]:
        if group not in self.pins:
            raise BuildError(f"the lock has no {group} environment", fix=_RELOCK)
        return self.pins[group]


def write_lock(path: Path, cell: Cell, groups: Mapping[str, list[dict[str, Any]]]) -> None:
    """Merge each group's packages, as uv resolved them, into one lock."""
    merged: dict[tuple[str, str], tuple[dict[str, Any], list[str]]] = {}
    for group, packages in groups.items():
        for package in packages:
            if package.keys() & {"archive", "directory", "vcs"}:
                problem = f"{package['name']} is required by URL, which cannot be locked"
                raise BuildError(problem, fix="require it by version, and put it in a wheelhouse")
            key = package["name"], package.get("version", "")
            merged.setdefault(key, (package, []))[1].append(group)
    entries = []
    for _, (package, members) in sorted(merged.items()):
        entry = {key: value for key, value in package.items() if key != "marker"}
        if len(members) < len(groups):
            entry["marker"] = " or ".join(f"'{group}' in dependency_groups" for group in members)
        entries.append(entry)
    document = {
        "lock-version": "1.0",
        "created-by": "torchwheel",
        "requires-python": f"=={cell.python.removesuffix('t')}.*",
        "dependency-groups": list(groups),
        "default-groups": ["build"],
        "packages": entries,
    }
    try:
        Pylock.from_dict(document)
    except PylockValidationError as error:
        fix = "use an index that gives hashes, and requirements by name and version"
        raise BuildError(f"{cell.id} cannot be locked: {error}", fix=fix) from None
    storage.write_atomically(path, tomlkit.dumps(document))
