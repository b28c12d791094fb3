"""What a cell needs, and whether this machine can get it. Nothing is installed to find out."""

import enum
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass

from torchwheel.errors import BuildError, TorchwheelError
from torchwheel.install.pythons import find_python
from torchwheel.install.source import find_torch
from torchwheel.install.uv import Uv
from torchwheel.plan.cells import Cell
from torchwheel.toolchain import cuda, gcc, host, managed, python
from torchwheel.toolchain.conda import Packages


class Status(enum.StrEnum):
    """Only `missing` stops a build. `limited` leaves a check of the wheel undone."""

    OK = "ok"
    MISSING = "missing"
    LIMITED = "limited"


@dataclass(frozen=True)
class Need:
    """One thing that a build needs: where it would come from, or why it cannot."""

    name: str
    status: Status
    source: str = ""
    error: TorchwheelError | None = None


@dataclass(frozen=True)
class Survey:
    """All that one cell needs."""

    cell: Cell
    needs: tuple[Need, ...]

    @property
    def ok(self) -> bool:
        return all(need.status is not Status.MISSING for need in self.needs)


def survey(cell: Cell, uv: Uv) -> Survey:
    questions = {"project": _project, "python": _python, "torch": _torch, "compiler": _compiler}
    if cell.torch.variant.cuda:
        questions["nvcc"] = _nvcc
    needs = [_need(name, functools.partial(ask, cell, uv)) for name, ask in questions.items()]
    if cell.target.toolchain == "managed":
        needs.append(_need("old-system", lambda: _old_system(cell, uv), Status.LIMITED))
    return Survey(cell, tuple(needs))


def _need(name: str, find: Callable[[], str], otherwise: Status = Status.MISSING) -> Need:
    try:
        return Need(name, Status.OK, find())
    except BuildError as error:
        return Need(name, otherwise, error=error)


def _project(cell: Cell, _uv: Uv) -> str:
    projects = [project for project in (cell.project, cell.parent) if project]
    for project in projects:
        if not project.declared_in.is_file():
            raise BuildError(
                f"{project.folder} has no pyproject.toml and no setup.py",
                fix="correct `source`, `pyproject` or `parent`",
            )
    return ", ".join(os.path.relpath(project.declared_in) for project in projects)


def _python(cell: Cell, uv: Uv) -> str:
    if (found := uv.run(["python", "find", "--no-project", find_python(cell.python)])).ok:
        return f"{cell.python} at {found.output.splitlines()[-1]}"
    if cell.target.toolchain == "managed":
        managed.require_platform()
        return f"{cell.python} {_from_conda(uv, python.packages(cell.python))}"
    raise BuildError(
        f"this machine has no Python {cell.python}",
        fix=f"install it (`uv python install {cell.python}`), or change `python`",
    )


def _torch(cell: Cell, uv: Uv) -> str:
    source = find_torch(cell.torch, cell.python, uv)
    return f"{source.torch} from {source}" + (f" ({source.detour})" if source.detour else "")


def _compiler(cell: Cell, uv: Uv) -> str:
    if cell.target.toolchain == "host":
        compiler = host.compiler(cell.target)
        return f"{compiler} at {compiler.cxx}"
    managed.require_platform()
    return f"gcc for glibc {gcc.GLIBC} {_from_conda(uv, gcc.packages(), gcc.baseline_packages())}"


def _nvcc(cell: Cell, uv: Uv) -> str:
    target, version = cell.target, cell.torch.variant.cuda
    assert version
    if target.toolchain == "host" and (toolkit := host.chosen_toolkit(target)):
        if toolkit.version.major != version.major:
            raise BuildError(
                f"{toolkit.nvcc} is CUDA {toolkit.version}, but torch has CUDA {version}",
                fix=f"unset {toolkit.chosen_by} to use the toolkit that torchwheel installs",
            )
        return f"{toolkit.version} at {toolkit.nvcc}, named by {toolkit.chosen_by}"
    if packages := cuda.conda_packages(version):
        return f"{version} {_from_conda(uv, packages)}"
    cuda.check_on_index(version, uv)
    return f"{version} from the default index"


def _old_system(cell: Cell, uv: Uv) -> str:
    managed.require_platform()
    wanted = (python.packages(cell.python), Packages.pinned("old-system"))
    return f"a Python and libstdc++ for the run on glibc {gcc.GLIBC} {_from_conda(uv, *wanted)}"


def _from_conda(uv: Uv, *wanted: Packages) -> str:
    for packages in wanted:
        packages.check_available(uv)
    state = "installed" if all(packages.is_installed for packages in wanted) else "to download"
    return f"from conda-forge ({state})"
