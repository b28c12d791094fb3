"""The pyproject that a cell is built with: the project's own, renamed and pinned."""

import re
from pathlib import Path
from typing import Any

import tomlkit

from torchwheel.plan import Cell
from torchwheel.project import with_torch
from torchwheel.target import plain_name
from torchwheel.tomlfile import read_text


def staged_pyproject(cell: Cell) -> str:
    assert cell.project.pyproject
    document: Any = tomlkit.parse(read_text(cell.project.pyproject).replace("\r\n", "\n"))
    if "requires" in document.get("build-system", {}):
        document["build-system"]["requires"] = with_torch(
            cell.project.build_requires, cell.exact_torch
        )
    project = document.get("project", {})
    if project and "dependencies" not in project.get("dynamic", []):
        project["dependencies"] = with_torch(cell.project.dependencies, cell.torch_requirement)
    # Other backends find their files by name in ways of their own. Their wheels are renamed later.
    if cell.project.uses_scikit_build_core and cell.project.name:
        project["name"] = cell.distribution
        _keep_package(document, cell.project.folder, cell.project.name)
    return tomlkit.dumps(document)


def _keep_package(document: Any, folder: Path, name: str) -> None:  # noqa: ANN401
    """scikit-build-core looks for the package by the distribution's name, and fails silently."""
    if "packages" in document.get("tool", {}).get("scikit-build", {}).get("wheel", {}):
        return
    names = (name, plain_name(name), name.lower(), plain_name(name).lower())
    places = (
        Path(parent, re.sub(r"[-.]", "_", n)) for n in names for parent in ("src", "python", "")
    )
    if package := next((p for p in places if any((folder / p).glob("__init__.py*"))), None):
        # Through plain data: tomlkit can misplace a key that it adds among dotted ones.
        tool = document.pop("tool").unwrap() if "tool" in document else {}
        tool.setdefault("scikit-build", {}).setdefault("wheel", {})["packages"] = [str(package)]
        document["tool"] = tool
