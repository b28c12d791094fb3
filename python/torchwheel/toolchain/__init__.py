"""The compilers that a cell is built with."""

from torchwheel.build.job import Job
from torchwheel.install.venv import Venv
from torchwheel.plan.cells import Cell
from torchwheel.system import storage
from torchwheel.toolchain import cuda, gcc, host, managed
from torchwheel.toolchain.model import Toolchain

__all__ = ["Toolchain", "check_platform", "fetch", "identity", "provide"]


def check_platform(cell: Cell) -> None:
    """Raise if the cell's toolchain does not exist for this platform. It costs nothing."""
    if cell.target.toolchain == "managed":
        managed.require_platform()


def fetch(job: Job) -> None:
    """Install the part of `provide` that does not depend on the build venv."""
    if job.cell.target.toolchain == "managed":
        gcc.install(job)


def provide(job: Job, build_env: Venv) -> Toolchain:
    """Find or install the cell's compilers."""
    target = job.cell.target
    if target.toolchain == "managed":
        return managed.provide(job, build_env)
    toolkit = None
    if target.variant.cuda:
        toolkit = host.chosen_toolkit(target) or cuda.install_toolkit(job, build_env)
    return Toolchain(host.compiler(target), toolkit)


def identity(cell: Cell) -> str:
    """Text that changes with the cell's toolchain. It holds no path, and installs nothing."""
    target, named = cell.target, None
    if target.toolchain == "managed":
        parts = [f"managed {managed.recipe()}"]
    else:
        parts = [f"host {host.compiler(target)}"]
        named = host.chosen_toolkit(target) if target.variant.cuda else None
    if named:
        parts.append(f"nvcc {named.version}")
    elif target.variant.cuda:
        parts.append(f"nvcc {storage.digest(cuda.requirements(target.variant.cuda))}")
    return ", ".join(parts)
