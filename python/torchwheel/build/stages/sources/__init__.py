"""The staged tree: a copy of the project with the cell's pyproject. The checkout is only read."""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchwheel.build.declared import listed_dependencies
from torchwheel.build.stages.sources import poetry
from torchwheel.build.stages.sources.history import lend_history
from torchwheel.build.stages.sources.mirror import mirror
from torchwheel.errors import BuildError
from torchwheel.plan import Cell, package_named, with_torch
from torchwheel.system import Log, read_text, storage
from torchwheel.system.git import Checkout
from torchwheel.system.tomledit import Edit, edited


def stage_sources(
    cell: Cell, checkout: Checkout, tree: Path, log: Log, included: Sequence[str] = ()
) -> tuple[Path, dict[Path, str]]:
    """Bring the staged tree up to date. Returns the extension's folder, and what was copied."""
    project = cell.project
    folder = Path(os.path.relpath(project.folder, checkout.top))
    rewritten, copied = {}, {}
    if project.pyproject:
        rewritten[str(folder / "pyproject.toml")] = _staged_pyproject(cell, log)
        copied[project.pyproject] = storage.state_of(project.pyproject)
    if not any(Path(name).is_relative_to(folder) for name in checkout.files):
        raise BuildError(
            f"git ignores everything in {project.folder}, so there is nothing to build",
            fix="take the folder out of .gitignore, or put torchwheel.toml inside it",
        )
    _say_what_is_lacking(checkout, log)
    copied |= mirror(replace(checkout, files=(*checkout.files, *included)), tree, rewritten)
    if checkout.is_git:
        lend_history(checkout, tree, rewritten)
    return tree / folder, copied


def _say_what_is_lacking(checkout: Checkout, log: Log) -> None:
    """Neither is an error, since many builds do without. One that cannot will fail obscurely."""
    if absent := checkout.absent_submodules():
        log.say(
            f"the submodule {', '.join(absent)} is not checked out; if the build needs it, run "
            "`git submodule update --init --recursive`"
        )
    if checkout.is_unreadable:
        log.say(
            f"git cannot read {checkout.top}, so the build gets no history and sees ignored "
            "files; run `git status` there to see why"
        )


def _staged_pyproject(cell: Cell, log: Log) -> str:
    assert cell.project.pyproject
    text = read_text(cell.project.pyproject).replace("\r\n", "\n")
    return edited(text, [*_edits(cell, tomllib.loads(text)), *poetry.edits(cell.project, log)])


def _edits(cell: Cell, document: dict[str, Any]) -> Iterator[Edit]:
    project = cell.project
    if "requires" in document.get("build-system", {}):
        yield ("build-system", "requires"), with_torch(project.build_requires, cell.exact_torch)
    if (listed := listed_dependencies(document)) is not None:
        yield ("project", "dependencies"), with_torch(listed, cell.torch_requirement)
    # Other backends find their files by name in ways of their own. Their wheels are renamed later.
    if not (project.uses_scikit_build_core and project.name):
        return
    yield ("project", "name"), cell.distribution
    # scikit-build-core looks for the package by the distribution's name, and fails silently.
    settings, package = ("tool", "scikit-build"), package_named(project.folder, project.name)
    if package and project.wheel_packages is None:
        yield (*settings, "wheel", "packages"), [str(package)]
    # It also gives CMake that name, and projects install their libraries in a folder called so.
    if cell.distribution != project.name:
        own_name = re.sub(r"[-.]", "_", project.name)
        yield (*settings, "cmake", "define", "SKBUILD_PROJECT_NAME"), own_name
