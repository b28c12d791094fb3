"""A cell's environments, resolved once and saved as a PEP 751 lock.

The venvs of a cell resolve apart, and may disagree on a version, so each is a dependency group.
What is no Python package stands under `[tool.torchwheel]`, and names no address.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import tomlkit
from packaging.pylock import Pylock, PylockValidationError

from torchwheel.errors import BuildError
from torchwheel.plan import Cell
from torchwheel.system import read_toml, storage
from torchwheel.wording import redact

FORMAT = 1  # of `[tool.torchwheel]`

_DEFAULT_GROUP = "build"
_RELOCK = "run `torchwheel lock`, and commit the result"


def lock_path(root: Path, cell: Cell) -> Path:
    return root / "locks" / f"pylock.{cell.id.replace('.', '')}.toml"


@dataclass(frozen=True)
class Pinned:
    """What one declaration, which `asked` stands for, was resolved to."""

    asked: str
    exact: tuple[str, ...]


@dataclass(frozen=True)
class Lock:
    """For each group, its packages as `name==version --hash=...`."""

    pins: Mapping[str, tuple[str, ...]]
    others: Mapping[str, Pinned] = field(default_factory=dict)  # sources and conda packages

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise BuildError(f"there is no locks/{path.name}", fix=_RELOCK)
        try:
            lock = Pylock.from_dict(document := read_toml(path))
            others = _read_others((lock.tool or {}).get("torchwheel", {}))
        except (ValueError, TypeError, KeyError, AttributeError, PylockValidationError) as error:
            raise BuildError(f"locks/{path.name} is damaged: {error}", fix=_RELOCK) from None
        groups = [*(lock.default_groups or ()), *(lock.dependency_groups or ())]
        pins: dict[str, list[str]] = {group: [] for group in groups}
        for package, entry in zip(lock.packages, document["packages"], strict=True):
            for group, members in pins.items():
                chosen = {"dependency_groups": {group}}
                if not package.marker or package.marker.evaluate(chosen, context="lock_file"):
                    members.append(with_hashes(entry))
        return cls({group: tuple(members) for group, members in pins.items()}, others)

    def of(self, group: str) -> tuple[str, ...]:
        if group not in self.pins:
            raise BuildError(f"the lock has no {group} environment", fix=_RELOCK)
        return self.pins[group]

    def exactly(self, name: str, asked: str) -> tuple[str, ...]:
        if name not in self.others:
            raise BuildError(f"the lock does not pin {name}", fix=_RELOCK)
        if self.others[name].asked != asked:
            raise BuildError(f"the lock pins {name} for another configuration", fix=_RELOCK)
        return self.others[name].exact


def with_hashes(package: Mapping[str, Any]) -> str:
    """A lock's entry, as a line of a requirements file."""
    files = filter(None, (*package.get("wheels", ()), package.get("sdist")))
    hashes = [
        f"--hash={kind}:{it}" for file in files for kind, it in file.get("hashes", {}).items()
    ]
    return " ".join([f"{package['name']}=={package.get('version')}", *hashes])


def _read_others(table: Mapping[str, Any]) -> dict[str, Pinned]:
    if table.get("format", FORMAT) > FORMAT:
        raise BuildError("the lock is from a newer torchwheel", fix=f"upgrade, or {_RELOCK}")
    pins = table.get("pins", {})
    return {name: Pinned(pin["asked"], (*map(str, pin["exact"]),)) for name, pin in pins.items()}


def write_lock(
    path: Path,
    cell: Cell,
    groups: Mapping[str, list[dict[str, Any]]],
    others: Mapping[str, Pinned],
) -> None:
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
    machine = cell.platform.machine  # the only one for which the dropped markers were evaluated
    document: dict[str, Any] = {
        "lock-version": "1.0",
        "created-by": "torchwheel",
        "requires-python": f"=={cell.python.removesuffix('t')}.*",
        "environments": [f"sys_platform == 'linux' and platform_machine == '{machine}'"],
        "dependency-groups": [group for group in groups if group != _DEFAULT_GROUP],
        "default-groups": [_DEFAULT_GROUP],
        "packages": entries,
    }
    try:
        Pylock.from_dict(document)
    except PylockValidationError as error:
        fix = "use an index that gives hashes, and requirements by name and version"
        raise BuildError(f"{cell.id} cannot be locked: {error}", fix=fix) from None
    if others:
        pins = {
            name: {"asked": it.asked, "exact": _a_line_each(it.exact)}
            for name, it in others.items()
        }
        document["tool"] = {"torchwheel": {"format": FORMAT, "pins": pins}}
    storage.write_atomically(path, redact(tomlkit.dumps(document)))


def _a_line_each(texts: tuple[str, ...]) -> object:
    array = tomlkit.array()
    array.extend(texts)
    return array.multiline(len(texts) > 1)
