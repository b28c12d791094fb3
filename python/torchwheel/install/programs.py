"""CMake and its kin in a venv for another processor. They are this machine's, and so run fast."""

import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.install.uv import Uv
from torchwheel.system import storage
from torchwheel.variants import facts, host


def _is_program(name: str) -> bool:
    return canonicalize_name(name) in facts.table("packages")["programs"]


def make_native(python: Path, site_packages: Path, pins: Sequence[str], uv: Uv) -> None:
    """Replace each with the same release for this machine. `pins` are those of a lock."""
    installed = importlib.metadata.distributions(path=[str(site_packages)])
    wanted = {canonicalize_name(it.name): it.version for it in installed if _is_program(it.name)}
    if not wanted:
        return
    locked = [it for it in pins if Requirement(it.partition(" --hash")[0]).name in wanted]
    folder, lines = python.parents[1] / "request", [f"{k}=={v}" for k, v in wanted.items()]
    storage.write_atomically(folder / "programs.txt", "\n".join(locked or lines))
    command = ["pip", "install", "--python", str(python), "--directory", str(folder), "--no-deps"]
    command += ["--python-platform", host().uv_name, "-r", "programs.txt"]
    uv.check(f"{', '.join(wanted)} could not be installed for this machine", command)


def with_native_wheels(packages: list[dict[str, Any]], python: str, uv: Uv) -> list[dict[str, Any]]:
    """Those of a lock, with this machine's wheels of each program beside the other processor's."""
    wanted = [f"{it['name']}=={it['version']}" for it in packages if _is_program(it["name"])]
    native = {it["name"]: it for it in (wanted and uv.lock(wanted, python)) or ()}

    def with_both(package: dict[str, Any]) -> dict[str, Any]:
        own = package.get("wheels", [])
        more = [it for it in native[package["name"]].get("wheels", []) if it not in own]
        return package | {"wheels": own + more}

    return [with_both(it) if it["name"] in native else it for it in packages]
