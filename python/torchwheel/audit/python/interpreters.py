"""The Pythons that a wheel's users can have, and what each of them exports."""

import functools
import json
from collections.abc import Iterable
from pathlib import Path

from torchwheel.audit.claims import Claims
from torchwheel.audit.torches.table import shipped

EXPORTS = Path(__file__).parents[1] / "data" / "python-exports.json"


def minor(python: str) -> int:
    return int(python.partition(".")[2])


def with_torch() -> list[str]:
    """Those that some shipped build of torch has wheels for, oldest first."""
    return sorted({python for its in shipped().pypi.values() for python in its}, key=minor)


def of_users(claims: Claims) -> list[str]:
    """Those that the wheel admits and a torch that it admits runs on, oldest first."""
    admitted = sorted({python for python, _ in claims.pins}, key=minor)
    builds = shipped(claims.platform).pypi.items() if len(admitted) > 1 else ()
    served = [
        python
        for python in admitted
        if any(python in its and claims.admits(str(build), [python]) for build, its in builds)
    ]
    return served or [python for python in admitted if python in with_torch()] or admitted[:1]


def lacking(symbol: str, pythons: Iterable[str]) -> list[str]:
    """Those of them that are known not to export it."""
    known, only = _exports()
    return [it for it in pythons if it in known and it not in only.get(symbol, known)]


@functools.cache
def _exports() -> tuple[list[str], dict[str, list[str]]]:
    table = json.loads(EXPORTS.read_bytes())
    groups = ((key.split(), names.split()) for key, names in table["only"].items())
    return table["pythons"], {name: having for having, names in groups for name in names}
