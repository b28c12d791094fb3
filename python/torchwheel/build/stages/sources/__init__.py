"""The staged tree: a copy of the project with the cell's pyproject. The checkout is only read."""

import os
from pathlib import Path

from torchwheel.build.stages.sources.history import lend_history
from torchwheel.build.stages.sources.mirror import mirror
from torchwheel.build.stages.sources.pyproject import staged_pyproject
from torchwheel.errors import BuildError
from torchwheel.plan.cells import Cell
from torchwheel.system.git import Checkout
from torchwheel.system.log import Log


def stage_sources(cell: Cell, checkout: Checkout, tree: Path, log: Log) -> Path:
    """Bring the staged tree up to date. Returns the extension's folder in it."""
    project = cell.project
    folder = Path(os.path.relpath(project.folder, checkout.top))
    rewritten = {}
    if project.pyproject:
        rewritten[str(folder / "pyproject.toml")] = staged_pyproject(cell)
    if not any(Path(name).is_relative_to(folder) for name in checkout.files):
        raise BuildError(
            f"git ignores everything in {project.folder}, so there is nothing to build",
            fix="take the folder out of .gitignore, or put torchwheel.toml inside it",
        )
    _say_what_is_lacking(checkout, log)
    mirror(checkout, tree, rewritten)
    if checkout.is_git:
        lend_history(checkout, tree, rewritten)
    return tree / folder


def _say_what_is_lacking(checkout: Checkout, log: Log) -> None:
    """Neither is an error, since many builds do without. One that cannot will fail obscurely."""
    if absent := checkout.absent_submodules():
        log.say(
            f"the submodule {', '.join(absent)} is not checked out; if the build needs it, run "
            "`git submodule update --init --recursive`"
        )
    if not checkout.is_git and (checkout.top / ".git").exists():
        log.say(
            f"git cannot read {checkout.top}, so the build gets no history and sees ignored "
            "files; run `git status` there to see why"
        )
