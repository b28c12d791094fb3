"""The managed compilers as one cell sees them: wrappers and links in its work folder.

Everything that a compiler reads is reached through that folder, and the cache is told to ignore
where the folder is. So results are shared between checkouts, Pythons and machines.
"""

from dataclasses import replace
from pathlib import Path

from torchwheel.errors import BuildError
from torchwheel.install import Venv
from torchwheel.install.pylock import Lock
from torchwheel.plan import Cell
from torchwheel.system import storage
from torchwheel.toolchain import caches, cross, gcc
from torchwheel.toolchain.model import MACHINE_TOOLS, Compiler, Toolchain, Toolkit
from torchwheel.toolchain.wrappers import LAUNCH, Wrappers
from torchwheel.variants import PLATFORMS, Platform
from torchwheel.variants.platforms import host_in_words

_SPECS = Path(__file__).with_name("specs")


def check_platform(cell: Cell) -> None:
    """Raise if the cell asks for a managed toolchain where there is none. It costs nothing."""
    if cell.target.is_managed and not cell.platform.conda_subdir:
        raise BuildError(
            f"the managed toolchain does not cover {host_in_words()}",
            cause=f"it is for Linux with glibc, on {' and '.join(p.machine for p in PLATFORMS)}",
            fix='set toolchain = "host" to build with the compiler of this machine',
        )


def recipe(platform: Platform) -> str:
    """A hash of the packages, and of all that decides how they are called."""
    files = [Path(__file__), LAUNCH, LAUNCH.with_name("step.py"), *sorted(_SPECS.iterdir())]
    return storage.digest(gcc.packages(platform)[0].folder.name, *map(storage.sha256_of, files))


def provide(
    cell: Cell, wrappers: Wrappers, build_env: Venv, toolkit: Toolkit, lock: Lock | None
) -> Toolchain:
    installed, log = gcc.install(cell.platform, build_env.uv, lock), build_env.uv.runner.log
    if ignored := sorted(filter(MACHINE_TOOLS.fullmatch, cell.target.env)):
        log.note(f'{", ".join(ignored)} in `env` is ignored unless toolchain = "host"')
    (wrappers.folder / "gcc").symlink_to(installed.prefix)
    (wrappers.folder / "site-packages").symlink_to(build_env.site_packages)
    _link_debian_pyconfig(wrappers, cell)
    toolkit.add_to(wrappers, cell)
    linked, crossing = replace(installed, prefix=wrappers.folder / "gcc"), None
    if cell.is_cross:
        crossing = cross.Crossing.provide(cell, wrappers, linked.prefix, build_env.uv)
    _add_compilers(wrappers, linked)

    packages = (installed.prefix / "packages.txt").read_text(encoding="utf-8")
    compilers = storage.digest(recipe(cell.platform), packages, wrappers.hidden_inputs)
    cache = caches.chosen_for(cell.target).provide(wrappers, compilers, build_env.uv, lock)
    variables = {
        "CC": "gcc",  # by name, because setuptools splits these at spaces
        "CXX": "g++",
        "AR": "ar",
        **wrappers.variables,
        **cache.variables(),
    }
    version = Compiler.at(installed.program("gcc"), installed.program("g++")).version
    compiler = Compiler(wrappers.bin / "gcc", wrappers.bin / "g++", "gcc", version)
    tag = cell.platform.manylinux_tag
    tools = Toolchain(compiler, toolkit, wrappers.bin, variables, tag, is_managed=True)
    return replace(tools, crossing=crossing, cache=cache)


def _add_compilers(wrappers: Wrappers, linked: gcc.Gcc) -> None:
    for name, program in {**linked.programs(), "make": linked.prefix / "bin" / "make"}.items():
        if name not in {"cc", "gcc", "c++", "g++"}:
            (wrappers.bin / name).symlink_to(program)
    # Of several maps the last one holds, and under sccache this one cannot come earlier.
    last = [*wrappers.last_flags, f"-ffile-prefix-map={wrappers.work}=."]
    flags = [
        # Without these two, gcc would name its headers by their real path, in the cache.
        *("-no-canonical-prefixes", "-fno-canonical-system-headers"),
        *("-idirafter", f"{wrappers.folder}/include"),
        f"-specs={_SPECS / 'c.specs'}",
    ]
    for name in ("cc", "gcc"):
        wrappers.wrap(name, [linked.program("gcc"), *flags], last)
    for name in ("c++", "g++"):
        wrappers.wrap(name, [linked.program("g++"), *flags, f"-specs={_SPECS / 'c++.specs'}"], last)


def _link_debian_pyconfig(wrappers: Wrappers, cell: Cell) -> None:
    """Debian's Python.h includes a header from outside its own folder, and so from no sysroot."""
    name = Path(f"{cell.platform.machine}-linux-gnu", f"python{cell.python}")
    link, headers = wrappers.folder / "include" / name, "/usr/include" / name
    link.parent.mkdir(parents=True)
    if headers.is_dir():
        link.symlink_to(headers)
