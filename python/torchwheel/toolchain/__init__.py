"""The compilers that a cell is built with."""

import functools
import operator
from dataclasses import replace
from pathlib import Path

from torchwheel.install import Uv, Venv
from torchwheel.install.pylock import Lock, Pinned
from torchwheel.plan import Cell
from torchwheel.system import storage
from torchwheel.toolchain import caches, gcc, libraries, linker, managed, native
from torchwheel.toolchain.compiles import Compiles
from torchwheel.toolchain.cuda import CudaToolkit
from torchwheel.toolchain.hiding import Hidden
from torchwheel.toolchain.libraries import Libraries
from torchwheel.toolchain.model import Toolchain, Toolkit, host_compiler, host_setting
from torchwheel.toolchain.rocm import RocmToolkit
from torchwheel.toolchain.wrappers import Wrappers
from torchwheel.toolchain.xpu import XpuToolkit

TOOLKITS: dict[str, type[Toolkit]] = {  # by family
    "cpu": Toolkit,
    "cuda": CudaToolkit,
    "rocm": RocmToolkit,
    "xpu": XpuToolkit,
}


def require(cell: Cell) -> None:
    """Raise at once what `provide` would, for a toolkit that has to be on the machine."""
    TOOLKITS[cell.accelerator.family].require(cell)


def provide(
    cell: Cell, folder: Path, build_env: Venv, linked: Libraries | None, lock: Lock | None
) -> Toolchain:
    """Find or install the cell's compilers. `folder` is its work folder."""
    managed.check_platform(cell)
    target, toolkit = cell.target, TOOLKITS[cell.accelerator.family].provide(cell, build_env, lock)
    wrappers = Wrappers(folder)
    storage.emptied(wrappers.folder)
    wrappers.bin.mkdir()
    Compiles(folder).folder.mkdir()
    if target.debug_symbols:
        wrappers.last_flags.append("-g")
        wrappers.hidden_inputs.append("-g")  # nvcc passes it on to the host compiler unseen
    native.replace_in(wrappers, cell, build_env.uv.runner.log)
    if target.is_managed:
        tools, own_path = managed.provide(cell, wrappers, build_env, toolkit, lock), None
    else:
        if target.compiler_cache not in {None, "none"}:
            build_env.uv.runner.log.note('`compiler-cache` is ignored, since toolchain = "host"')
        tools, own_path = _host(cell, wrappers, toolkit), host_setting(target, "COMPILER_PATH")
    run_path = linked.link / "lib" if linked else None
    to_linker = linker.intercept(
        wrappers, tools.compiler.cc, own_path or "", run_path, keep=target.debug_symbols
    )
    hidden = _other_toolkits_hidden(cell, toolkit, wrappers)
    variables = {**tools.variables, **to_linker}
    return replace(tools, variables=variables, libraries=linked, hidden=hidden)


def _other_toolkits_hidden(cell: Cell, toolkit: Toolkit, wrappers: Wrappers) -> Hidden | None:
    """Those of the other accelerators, unless the target's `env` asks for one."""
    others = (it.traces for it in TOOLKITS.values() if it.traces and not isinstance(toolkit, it))
    unwanted = [traces for traces in others if not traces.is_asked_for(cell.target.env)]
    if not unwanted:
        return None
    return Hidden(functools.reduce(operator.or_, unwanted), wrappers.folder / "without-others")


def _host(cell: Cell, wrappers: Wrappers, toolkit: Toolkit) -> Toolchain:
    compiler = host_compiler(cell.target)
    tag = cell.platform.manylinux_tag if cell.target.manylinux else "auto"
    if cell.is_part:  # or each `assert` would name the release, and no library could be shared
        wrappers.last_flags.append(f"-ffile-prefix-map={wrappers.work}=.")
        wrappers.hidden_inputs.append("-ffile-prefix-map")
    if compiler.family == "gcc" and not wrappers.last_flags:  # its assembler sees every compile
        return Toolchain(compiler, toolkit, platform_tag=tag)
    cc, cxx = (
        wrappers.noting(f"wrapped-{program.name}", [program], wrappers.last_flags)
        for program in (compiler.cc, compiler.cxx)
    )
    names = {"CC": cc.name, "CXX": cxx.name}  # setuptools would split a path at its spaces
    return Toolchain(replace(compiler, cc=cc, cxx=cxx), toolkit, wrappers.bin, names, tag)


def pin(cell: Cell, uv: Uv) -> dict[str, Pinned]:
    """For a lock: all that `provide` and the `libraries` would install."""
    managed.check_platform(cell)
    sets = [*gcc.packages(cell.platform)] if cell.target.is_managed else []
    sets += [libraries.packages(cell)] if cell.target.libraries else []
    own = {packages.name: packages.pin(uv) for packages in sets}
    own |= caches.chosen_for(cell.target).pin(uv) if cell.target.is_managed else {}
    return own | TOOLKITS[cell.accelerator.family].pin(cell, uv)


def identity(cell: Cell) -> str:
    """Text that changes with the cell's toolchain. It holds no path, and installs nothing."""
    if cell.target.is_managed:
        compiler = f"managed {managed.recipe(cell.platform)}"
    else:
        compiler = f"host {host_compiler(cell.target)}"
    return f"{compiler} {TOOLKITS[cell.accelerator.family].identity(cell)}".strip()
