"""The compilers that a cell is built with."""

from pathlib import Path

from torchwheel.install import Venv
from torchwheel.plan import Cell
from torchwheel.toolchain import managed
from torchwheel.toolchain.cuda import CudaToolkit
from torchwheel.toolchain.model import Toolchain, Toolkit, host_compiler

TOOLKITS: dict[str, type[Toolkit]] = {"cpu": Toolkit, "cuda": CudaToolkit}  # by family


def provide(cell: Cell, folder: Path, build_env: Venv) -> Toolchain:
    """Find or install the cell's compilers. `folder` is its work folder."""
    managed.check_platform(cell)
    toolkit = TOOLKITS[cell.accelerator.family].provide(cell, build_env)
    if cell.target.is_managed:
        return managed.provide(cell, folder, build_env, toolkit)
    return Toolchain(host_compiler(cell.target), toolkit)


def identity(cell: Cell) -> str:
    """Text that changes with the cell's toolchain. It holds no path, and installs nothing."""
    if cell.target.is_managed:
        compiler = f"managed {managed.recipe(cell.platform)}"
    else:
        compiler = f"host {host_compiler(cell.target)}"
    return f"{compiler} {TOOLKITS[cell.accelerator.family].identity(cell)}".strip()
