"""What a cell needs, and whether this machine can get it. Nothing is installed to find out."""

import functools
import os
from collections.abc import Callable
from pathlib import Path

from torchwheel.errors import BuildError, TorchwheelError
from torchwheel.indexes.sources import UnavailableError
from torchwheel.install import Uv, find_torch
from torchwheel.install.fetch import Fetcher
from torchwheel.install.locate import find_python
from torchwheel.plan import Cell, require_projects
from torchwheel.plan.config.sources import DeclaredSource
from torchwheel.plan.placeholders import PROJECT
from torchwheel.toolchain import (
    TOOLKITS,
    caches,
    cross,
    gcc,
    libraries,
    managed,
    old_system,
    pythons,
)
from torchwheel.toolchain.advice import advise_on_torch
from torchwheel.toolchain.conda import availability
from torchwheel.toolchain.cross import system as emulated
from torchwheel.toolchain.model import host_compiler

# For each thing that a build needs: where it would come from, or why it cannot.
Answers = dict[str, str | TorchwheelError]
OPTIONAL = {"old-system"}  # without these a wheel is still built, with a check left undone


def needs_of(cell: Cell, root: Path, uv: Uv) -> Answers:
    questions: dict[str, Callable[[Cell, Uv], str]]
    questions = {"project": _project, "python": _python, "torch": _torch, "compiler": _compiler}
    toolkit = TOOLKITS[cell.accelerator.family]
    if toolkit.name:
        questions[toolkit.name] = toolkit.source
    if cell.is_cross:
        questions["emulator"] = _emulator
    if cell.target.is_managed:
        questions["old-system"] = _old_system
    if cell.target.is_managed and caches.chosen_for(cell.target) is caches.Sccache:
        questions["sccache"] = _sccache
    if cell.target.libraries:
        questions["libraries"] = _libraries
    for source in cell.target.sources:
        questions[f"sources.{source.name}"] = functools.partial(_source, source, root)
    if not cross.can_run(cell):  # then the rest does not matter
        questions = {"compiler": _compiler}
    cell, uv = cell.at({PROJECT: root}), Uv.of(cell.target, uv.runner, uv.settings)
    answers: Answers = {}
    for name, ask in questions.items():
        try:
            answers[name] = ask(cell, uv)
        except TorchwheelError as error:
            answers[name] = error
    return answers


def _project(cell: Cell, _uv: Uv) -> str:
    require_projects([cell])
    return ", ".join(os.path.relpath(project.declared_in) for project in cell.projects)


def _python(cell: Cell, uv: Uv) -> str:
    if cell.is_cross:
        wanted = pythons.packages(cell.python, cell.platform)
        return f"{cell.python} for {cell.platform.machine} {availability(uv, wanted)}"
    found = uv.run(["python", "find", "--no-project", find_python(cell.python)])
    if found.ok:
        return f"{cell.python} at {found.output.splitlines()[-1]}"
    if cell.target.is_managed:
        managed.check_platform(cell)
        wanted = pythons.packages(cell.python, cell.platform)
        return f"{cell.python} {availability(uv, wanted)}"
    raise BuildError(
        f"this machine has no Python {cell.python}",
        fix=f"install it (`uv python install {cell.python}`), or change `python`",
    )


def _torch(cell: Cell, uv: Uv) -> str:
    try:
        source = find_torch(cell, uv)
    except UnavailableError as error:
        advise_on_torch(error, cell)
        raise
    return f"{source.torch} from {source.with_detour}"


def _compiler(cell: Cell, uv: Uv) -> str:
    cross.require_runnable(cell)
    managed.check_platform(cell)
    if not cell.target.is_managed:
        compiler = host_compiler(cell.target)
        return f"{compiler} at {compiler.cxx}"
    system = f"glibc {cell.platform.glibc}"
    if cell.is_cross:
        system += f" on {cell.platform.machine}"
    return f"gcc for {system} {availability(uv, *gcc.packages(cell.platform))}"


def _sccache(_cell: Cell, uv: Uv) -> str:
    caches.Sccache.pin(uv)
    return f"{caches.Sccache.requirement()} from the default index"


def _emulator(cell: Cell, uv: Uv) -> str:
    where = availability(uv, *emulated.packages(cell.platform))
    return f"qemu for {cell.platform.machine} {where}"


def _libraries(cell: Cell, uv: Uv) -> str:
    return f"{', '.join(cell.target.libraries)} {availability(uv, libraries.packages(cell))}"


def _source(source: DeclaredSource, root: Path, _cell: Cell, uv: Uv) -> str:
    return Fetcher(source, root, uv).availability()


def _old_system(cell: Cell, uv: Uv) -> str:
    managed.check_platform(cell)
    wanted = (
        pythons.packages(cell.python, cell.platform),
        old_system.packages(cell.platform),
    )
    run = f"the run on glibc {cell.platform.glibc}"
    return f"a Python and libstdc++ for {run} {availability(uv, *wanted)}"
