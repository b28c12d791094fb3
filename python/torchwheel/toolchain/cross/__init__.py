"""Builds for another processor. The compilers run natively, and Python under an emulator."""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torchwheel.errors import BuildError
from torchwheel.install import Uv
from torchwheel.plan import Cell
from torchwheel.toolchain.cmake import literal, with_toolchain_file
from torchwheel.toolchain.cross.system import EmulatedSystem
from torchwheel.toolchain.wrappers import Wrappers
from torchwheel.variants import host
from torchwheel.variants.platforms import AARCH64, X86_64

_FIND_PYTHON = Path(__file__).with_name("find_python.cmake")
# What CMake would search for headers and libraries, all of which are this machine's.
_MACHINES_PREFIXES = ("/", "/usr", "/usr/local", "/usr/X11R6", "/usr/pkg", "/opt")
# A cross gcc ignores LIBRARY_PATH, which leads to `libraries` and to the CUDA driver's stub.
_SEARCH_LIBRARY_PATH = """\
_rest=$LIBRARY_PATH:
while [ -n "$_rest" ]; do
  [ -z "${_rest%%:*}" ] || set -- "$@" "-L${_rest%%:*}"
  _rest=${_rest#*:}
done
"""


def can_run(cell: Cell) -> bool:
    """Whether this machine can run the cell's Python, by itself or under the emulator."""
    return not cell.is_cross or (_is_known_pair(cell) and cell.target.is_managed)


def require_runnable(cell: Cell) -> None:
    if can_run(cell):
        return
    problem = f"this machine cannot build or run this wheel for {cell.platform.machine}"
    if _is_known_pair(cell):
        cause = 'the target has toolchain = "host", and only the managed toolchain cross-compiles'
        raise BuildError(problem, cause=cause, fix=f"remove that key, or {elsewhere(cell)}")
    cause = f"torchwheel cross-compiles only from {X86_64.machine} to {AARCH64.machine}"
    raise BuildError(problem, cause=cause, fix=elsewhere(cell))


def elsewhere(cell: Cell) -> str:
    """The remedy for whatever cannot be crossed."""
    here = f"'*-{host().machine}'"
    return f"leave this cell to an {cell.platform.machine} machine, and select {here} on this one"


def _is_known_pair(cell: Cell) -> bool:
    pair = host().conda_subdir, cell.platform.conda_subdir
    return pair == (X86_64.conda_subdir, AARCH64.conda_subdir)


@dataclass(frozen=True)
class Crossing:
    """Tells a build which processor it is for. `folder` holds the toolchain of its cell."""

    system: EmulatedSystem
    folder: Path
    sysroot: Path

    @classmethod
    def provide(cls, cell: Cell, wrappers: Wrappers, compilers: Path, uv: Uv) -> Self:
        """`compilers` is the prefix of the cross compiler, which has yet to be wrapped."""
        wrappers.rewrites.append(_SEARCH_LIBRARY_PATH)
        # Makefiles and CMake choose their flags by it, and do not run under the emulator.
        uname = shlex.quote(shutil.which("uname") or "/bin/uname")
        wrappers.write("uname", f'{uname} "$@" | sed s/{host().machine}/{cell.platform.machine}/g')
        # The script that conda puts before it would add this machine's folders.
        (wrappers.bin / "pkg-config").symlink_to(compilers / "bin" / "pkg-config.bin")
        sysroot = compilers / cell.platform.triplet / "sysroot"
        return cls(EmulatedSystem.install(cell.platform, uv), wrappers.folder, sysroot)

    def applied_to(self, env: dict[str, str]) -> dict[str, str]:
        lines = [
            "set(CMAKE_SYSTEM_NAME Linux)",
            f"set(CMAKE_SYSTEM_PROCESSOR {self.system.platform.machine})",
            f"set(CMAKE_CROSSCOMPILING_EMULATOR {literal(self.system.run)})",
            f"list(PREPEND CMAKE_PROJECT_TOP_LEVEL_INCLUDES {literal(_FIND_PYTHON)})",
            f"list(APPEND CMAKE_SYSTEM_IGNORE_PREFIX_PATH {' '.join(_MACHINES_PREFIXES)})",
            f"list(APPEND CMAKE_SYSTEM_PREFIX_PATH {literal(self.sysroot / 'usr')})",
        ]
        own = {
            "PKG_CONFIG_LIBDIR": str(self.sysroot / "usr" / "lib64" / "pkgconfig"),
            "CMAKE_CROSSCOMPILING_EMULATOR": str(self.system.run),
        }
        return with_toolchain_file(env | own, self.folder / "cross.cmake", lines)
