"""The pyproject that a cell is built with: the project's own, renamed and pinned."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from torchwheel.plan.cells import Cell
from torchwheel.plan.packages import package_named
from torchwheel.plan.project import with_torch
from torchwheel.system.toml import read_text
from torchwheel.system.tomledit import Edit, edited


def staged_pyproject(cell: Cell) -> str:
    assert cell.project.pyproject
    text = read_text(cell.project.pyproject).replace("\r\n", "\n")
    return edited(text, list(_edits(cell, tomllib.loads(text))))


def _edits(cell: Cell, document: dict[str, Any]) -> Iterator[Edit]:
    project, declared = cell.project, document.get("project", {})
    if "requires" in document.get("build-system", {}):
        yield ("build-system", "requires"), with_torch(project.build_requires, cell.exact_torch)
    if declared and "dependencies" not in declared.get("dynamic", []):
        yield ("project", "dependencies"), with_torch(project.dependencies, cell.torch_requirement)
    # Other backends find their files by name in ways of their own. Their wheels are renamed later.
    if not (project.uses_scikit_build_core and project.name):
        return
    yield ("project", "name"), cell.distribution
    # scikit-build-core looks for the package by the distribution's name, and fails silently.
    settings, package = ("tool", "scikit-build"), package_named(project.folder, project.name)
    if package and "packages" not in project.tool.get("scikit-build", {}).get("wheel", {}):
        yield (*settings, "wheel", "packages"), [str(package)]
    # It also gives CMake that name, and projects install their libraries in a folder called so.
    if cell.distribution != project.name:
        own_name = re.sub(r"[-.]", "_", project.name)
        yield (*settings, "cmake", "define", "SKBUILD_PROJECT_NAME"), own_name
