"""The managed compilers as one cell sees them: wrappers and links in its work folder.

Everything that a compiler reads is reached through that folder, and ccache is told to ignore
where the folder is. So results are shared between checkouts, Pythons and machines.
"""

import os
import platform
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchwheel.build.job import Job
from torchwheel.errors import BuildError
from torchwheel.install.venv import Venv
from torchwheel.system import storage
from torchwheel.toolchain import conda, cuda, gcc
from torchwheel.toolchain.model import MACHINE_TOOLS, Compiler, Toolchain, Toolkit

_LAUNCH = conda.HERE / "scripts" / "launch.py"
_SPECS = conda.HERE / "specs"


def require_platform() -> None:
    if not conda.subdir():
        libc = " without glibc" if sys.platform == "linux" and not platform.libc_ver()[0] else ""
        raise BuildError(
            f"the managed toolchain does not cover {platform.system()} {platform.machine()}{libc}",
            cause="it is for Linux with glibc, on x86_64 and aarch64",
            fix='set toolchain = "host" to build with the compiler of this machine',
        )


def recipe() -> str:
    """A hash of the packages, and of all that decides how they are called."""
    files = [Path(__file__), _LAUNCH, *sorted(_SPECS.iterdir())]
    return storage.digest(gcc.packages().folder.name, *map(storage.sha256_of, files))


def provide(job: Job, build_env: Venv) -> Toolchain:
    require_platform()
    installed = gcc.install(job)
    if ignored := sorted(filter(MACHINE_TOOLS.fullmatch, job.cell.target.env)):
        job.note(f'{", ".join(ignored)} in `env` is ignored unless toolchain = "host"')
    view = _View(job.folder)
    storage.emptied(view.folder)
    view.bin.mkdir()
    (view.folder / "gcc").symlink_to(installed.prefix)
    (view.folder / "site-packages").symlink_to(build_env.site_packages)
    _link_debian_pyconfig(view, job.cell.python)
    _add_compilers(view, with_cuda=job.cell.torch.variant.cuda is not None)

    toolkit, inputs = None, [(installed.prefix / "packages.txt").read_text(encoding="utf-8")]
    # By name, because setuptools splits these at spaces.
    variables = {"CC": "gcc", "CXX": "g++", "AR": "ar"}
    if job.cell.torch.variant.cuda:
        toolkit = cuda.install_toolkit(job, build_env)
        variables |= _add_nvcc(view, toolkit)
        # nvcc reads flags from these, unknown to ccache.
        env = {**os.environ, **job.cell.target.env}
        flags = (env.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND"))
        inputs += [str(toolkit.version), *flags]
    elif shutil.which("nvcc"):
        refusal = "echo 'torchwheel: a cpu build does not use the nvcc of this machine' >&2; exit 1"
        _write_script(view.bin / "nvcc", refusal)
    variables |= {
        # One level down, or with TORCHWHEEL_CACHE_DIR=~/.cache it would be the user's own ccache.
        "CCACHE_DIR": str(storage.cache_folder() / "ccache" / "torchwheel"),
        "CCACHE_BASEDIR": str(view.work),
        "CCACHE_COMPILERCHECK": f"string:{storage.digest(recipe(), inputs)}",
        "CCACHE_NOHASHDIR": "1",  # -ffile-prefix-map takes it out of the debug information
        # Each new venv links to the same headers, which changes their ctime and would stop the
        # caching. The other kinds of sloppiness could let a stale object through.
        "CCACHE_SLOPPINESS": "include_file_ctime",
    }
    version = Compiler.at(installed.program("gcc"), installed.program("g++")).version
    compiler = Compiler(view.bin / "gcc", view.bin / "g++", "gcc", version)
    return Toolchain(compiler, toolkit, view.bin, variables)


@dataclass(frozen=True)
class _View:
    """The `toolchain` folder in a cell's work folder."""

    work: Path

    @property
    def folder(self) -> Path:
        return self.work / "toolchain"

    @property
    def bin(self) -> Path:
        return self.folder / "bin"

    def wrap(self, name: str, before: Sequence[str | Path], after: Sequence[str] = ()) -> Path:
        """Write a program that gives its arguments, between those two, to the launcher."""
        launch = [sys.executable, "-I", "-S", _LAUNCH, self.work, *before]
        command = f'exec {shlex.join(map(str, launch))} "$@" {shlex.join(after)}'
        return _write_script(self.bin / name, command)


def _add_compilers(view: _View, *, with_cuda: bool) -> None:
    linked = gcc.Gcc(view.folder / "gcc")
    for name, program in {**linked.programs(), "make": linked.prefix / "bin" / "make"}.items():
        if name not in {"cc", "gcc", "c++", "g++"}:
            (view.bin / name).symlink_to(program)
    flags = [
        # Without these two, gcc would name its headers by their real path, in the cache.
        *("-no-canonical-prefixes", "-fno-canonical-system-headers"),
        f"-ffile-prefix-map={view.work}=.",
        *("-idirafter", f"{view.folder}/include"),
        f"-specs={_SPECS / 'c.specs'}",
    ]
    # CMake learns of this folder by parsing a link line, and fails to if a path has a space.
    last = [f"-L{view.folder}/cuda/lib64"] * with_cuda
    for name in ("cc", "gcc"):
        view.wrap(name, [linked.program("gcc"), *flags], last)
    for name in ("c++", "g++"):
        view.wrap(name, [linked.program("g++"), *flags, f"-specs={_SPECS / 'c++.specs'}"], last)


def _add_nvcc(view: _View, toolkit: Toolkit) -> dict[str, str]:
    """CMake finds the toolkit by where nvcc is, so it gets the real one and a launcher."""
    (view.folder / "cuda").symlink_to(toolkit.home)
    seed = ["--frandom-seed"] if toolkit.takes_seed else []
    view.wrap("cached-nvcc", [toolkit.nvcc], seed)
    launcher = view.wrap("launch-nvcc", [], seed)
    return {"CMAKE_CUDA_COMPILER_LAUNCHER": str(launcher), "PYTORCH_NVCC": "cached-nvcc"}


def _link_debian_pyconfig(view: _View, python: str) -> None:
    """Debian's Python.h includes a header from outside its own folder, and so from no sysroot."""
    name = Path(f"{platform.machine()}-linux-gnu", f"python{python}")
    link = view.folder / "include" / name
    link.parent.mkdir(parents=True)
    if (headers := "/usr/include" / name).is_dir():
        link.symlink_to(headers)


def _write_script(path: Path, command: str) -> Path:
    path.write_bytes(os.fsencode(f"#!/bin/sh\n{command}\n"))
    path.chmod(0o755)
    return path
