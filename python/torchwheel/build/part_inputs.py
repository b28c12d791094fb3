"""What a bundle's part is made from. A release that joins the bundle changes none of it."""

import contextlib
import os
import re
from dataclasses import replace
from pathlib import Path

from torchwheel.audit.python.package import is_aside
from torchwheel.build.fingerprint import Snapshot
from torchwheel.install.pylock import lock_path
from torchwheel.plan import Cell, with_torch
from torchwheel.plan.config.reader import FILE_NAME
from torchwheel.system import read_toml, storage

_SCRIPT = re.compile(
    r"(?i)(\.(py|sh|cmake|cfg|mk|build)|cmakelists\.txt|makefile|pyproject\w*\.toml)$"
)
# An address that ends in .git, or begins with git+, is another repository's.
_NAMES_GIT = re.compile(
    rb"(?i)(?<!\w\.)\bgit(\b(?![+@:])|_exec|_found)|[-_\"'](scm|vcs)\b|versioneer|versioning|dunamai"
)


def fingerprint(snapshot: Snapshot, cell: Cell) -> str:
    """Without the list of releases and the others' locks, and if it can be, without the commit."""
    top, root = snapshot.checkout.top, snapshot.root
    own_locks = lock_path(root, replace(cell, python="*"))
    states = {
        name: state
        for name, state in snapshot.states.items()
        if top / name != root / FILE_NAME and not _is_other_lock(top / name, own_locks)
    }
    for path in filter(None, {root / "pyproject.toml", cell.project.pyproject}):
        if (name := os.path.relpath(path, top)) in states:
            with contextlib.suppress(ValueError, AttributeError):  # then its bytes count
                states[name] = _without_releases(path, is_staged=path == cell.project.pyproject)
    project = replace(
        cell.project,
        build_requires=(*with_torch(cell.project.build_requires, "torch"),),
        dependencies=(*with_torch(cell.project.dependencies, "torch"),),
    )
    target = replace(cell.target, torch=(), variants={}, exclude=())
    return storage.digest(
        snapshot.contents_of(states),
        snapshot.revision if reads_history(snapshot, cell) else None,
        snapshot.asked_of(replace(cell, target=target, project=project)),
    )


def reads_history(snapshot: Snapshot, cell: Cell) -> bool:
    """Whether its build may ask git, so that a new commit can change a wheel by itself."""
    checkout, commands = snapshot.checkout, " ".join(cell.target.before_build)
    names = (name for name in checkout.files if _SCRIPT.search(name) and not is_aside(name))
    scripts = filter(Path.is_file, map(checkout.top.joinpath, names))
    return bool(_NAMES_GIT.search(commands.encode())) or any(
        _NAMES_GIT.search(script.read_bytes()) for script in scripts
    )


def _is_other_lock(path: Path, own: Path) -> bool:
    """The name of `own` is a pattern, since one part can serve several Pythons."""
    return path.parent == own.parent and path.match("pylock.*.toml") and not path.match(own.name)


def _without_releases(pyproject: Path, *, is_staged: bool) -> str:
    """Its state, less the configuration and the requirements on torch that staging replaces."""
    document = read_toml(pyproject)
    document.get("tool", {}).pop("torchwheel", None)
    for table, key in (("build-system", "requires"), ("project", "dependencies")):
        if is_staged and (listed := document.get(table, {}).get(key)):
            document[table][key] = with_torch(listed, "torch")
    return storage.digest(document)
