"""The pyproject that a cell is built with: the project's own, renamed and pinned."""

import contextlib
import re
import tomllib
from collections.abc import Iterator
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from torchwheel.packages import package_named
from torchwheel.plan import Cell
from torchwheel.project import with_torch
from torchwheel.tomlfile import read_text

_Edit = tuple[tuple[str, ...], object]  # a key, by its parts, and its new value


def staged_pyproject(cell: Cell) -> str:
    assert cell.project.pyproject
    text = read_text(cell.project.pyproject).replace("\r\n", "\n")
    edits = list(_edits(cell, tomllib.loads(text)))
    wanted = _edited(tomllib.loads(text), edits)
    # Build scripts search the pyproject as text, so its layout is worth keeping. But tomlkit
    # can refuse or misplace a key that is added among dotted ones or to a table in several parts.
    with contextlib.suppress(TOMLKitError, ValueError):
        in_own_layout = tomlkit.dumps(_edited(tomlkit.parse(text), edits))
        if tomllib.loads(in_own_layout) == wanted:
            return in_own_layout
    return tomlkit.dumps(wanted)


def _edits(cell: Cell, document: dict[str, Any]) -> Iterator[_Edit]:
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


def _edited(document: dict[str, Any], edits: list[_Edit]) -> dict[str, Any]:
    for (*tables, key), value in edits:
        table = document
        for name in tables:
            if name not in table:
                table[name] = {}
            table = table[name]
        table[key] = value
    return document
