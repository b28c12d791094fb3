"""Find a project's import package among its sources."""

import re
from pathlib import Path

from torchwheel.variants.names import plain_name

_PARENTS = ("src", "python", "")
_NEVER_SHIPPED = {"benchmark", "benchmarks", "docs", "examples", "scripts", "test", "tests"}


def package_named(folder: Path, distribution: str) -> Path | None:
    """The package that is called as the distribution is, relative to `folder`."""
    names = (distribution, plain_name(distribution))
    spellings = [re.sub(r"[-.]", "_", name) for name in (*names, *map(str.lower, names))]
    places = (Path(parent, name) for name in spellings for parent in _PARENTS)
    return next((place for place in places if _is_package(folder / place)), None)


def only_package(folder: Path) -> Path | None:
    """The one package in the usual places, relative to `folder`; None if there are several."""
    found = [
        path.relative_to(folder)
        for parent in _PARENTS
        for path in (folder / parent).glob("*/")
        if path.name not in _NEVER_SHIPPED and _is_package(path)
    ]
    return found[0] if len(found) == 1 else None


def _is_package(folder: Path) -> bool:
    return any(folder.glob("__init__.py*"))
