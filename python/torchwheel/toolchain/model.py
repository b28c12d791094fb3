"""A C++ compiler, an accelerator's toolkit, and the two as one toolchain."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.install import Uv, Venv
from torchwheel.install.pylock import Lock, Pinned
from torchwheel.plan import Cell, Target
from torchwheel.system import Command, Runner, environ
from torchwheel.system.process import query
from torchwheel.toolchain.caches import CompilerCache
from torchwheel.toolchain.cross import Crossing
from torchwheel.toolchain.hiding import Hidden, Traces
from torchwheel.toolchain.libraries import Libraries
from torchwheel.toolchain.wrappers import Wrappers
from torchwheel.variants import Cuda

# Each of these would bring a part of the machine's own toolchain into a managed build.
MACHINE_TOOLS = re.compile(
    r"CC|CXX|CPP|AR|AS|LD|NM|RANLIB|STRIP|OBJCOPY|LD(CXX)?SHARED|GCC_EXEC_PREFIX|COMPILER_PATH"
    f"|{Cuda.toolkit_variables}"
)


def ask(program: Path, option: str) -> str:
    answer = query([program, option], env=environ.inherited() | {"LC_ALL": "C"})
    if answer is None:
        raise BuildError(f"`{program} {option}` fails", fix="repair it, or choose another")
    return answer


@dataclass(frozen=True)
class Compiler:
    """A C and a C++ compiler of one family, `gcc` or `clang`."""

    cc: Path
    cxx: Path
    family: str
    version: Version

    @classmethod
    def at(cls, cc: Path, cxx: Path) -> Self:
        banner = ask(cxx, "--version").partition("\n")[0]
        # The parentheses hold the vendor's own numbers.
        number = re.search(r"(?<!\S)\d+(\.\d+)+", re.sub(r"\(.*?\)", "", banner))
        if not number:
            raise BuildError(f"{cxx} gives no version: {banner}", fix="set CXX to g++ or clang++")
        is_clang = "clang" in banner or "oneAPI" in banner
        return cls(cc, cxx, "clang" if is_clang else "gcc", Version(number[0]))

    def __str__(self) -> str:
        return f"{self.family} {self.version}"


@dataclass(frozen=True)
class Toolkit:
    """What an accelerator adds to the C++ compiler. The CPU adds nothing."""

    name: ClassVar[str] = ""  # of its compiler
    traces: ClassVar[Traces | None] = None  # which the builds for other accelerators must not see

    @classmethod
    def provide(cls, _cell: Cell, _build_env: Venv, _lock: Lock | None) -> "Toolkit":
        return cls()

    @classmethod
    def require(cls, _cell: Cell) -> None:
        """Refuse a machine that lacks it, before gigabytes of torch are downloaded."""

    @classmethod
    def pin(cls, _cell: Cell, _uv: Uv) -> dict[str, Pinned]:
        """What `provide` would install, for a lock."""
        return {}

    @classmethod
    def driver_stub(cls, _cell: Cell, _uv: Uv, _lock: Lock | None) -> Path | None:
        """A library with the driver's functions, none of which works. It installs no compiler."""
        return None

    @classmethod
    def identity(cls, _cell: Cell) -> str:
        return ""

    @classmethod
    def source(cls, _cell: Cell, _uv: Uv) -> str:
        """Where it would come from. It raises what `provide` would, and installs nothing."""
        return "nowhere"

    @property
    def cmake_defines(self) -> dict[str, Path]:
        return {}

    def add_to(self, wrappers: Wrappers, _cell: Cell) -> None:
        """Take its place in a managed toolchain."""

    def applied_to(self, env: dict[str, str], _compiler: Compiler) -> dict[str, str]:
        return env

    def answering(
        self, env: dict[str, str], _cell: Cell, _work: Path, _venv: Venv
    ) -> dict[str, str]:
        """That environment, in which questions about the GPU are answered from `archs`."""
        return env

    def answered(self, _cell: Cell, _work: Path) -> str | None:
        """A note for the summary, if there were such questions."""
        return None

    def preflight(self, cell: Cell, toolchain: "Toolchain", folder: Path, runner: Runner) -> None:
        """Refuse a toolchain that cannot build the cell, before a compile finds that out."""


@dataclass(frozen=True)
class Toolchain:
    """Everything that compiles one cell. `wrappers` is a folder for the front of the PATH."""

    compiler: Compiler
    toolkit: Toolkit
    wrappers: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    platform_tag: str = "auto"  # whichever a wheel earns
    libraries: Libraries | None = None
    is_managed: bool = False
    hidden: Hidden | None = None
    crossing: Crossing | None = None
    cache: CompilerCache | None = None

    def applied_to(self, env: Mapping[str, str]) -> dict[str, str]:
        """That environment, changed so that a build finds this toolchain and no other."""
        kept = {
            k: v for k, v in env.items() if not (self.is_managed and MACHINE_TOOLS.fullmatch(k))
        }
        kept = self.hidden.applied_to(kept) if self.hidden else kept
        kept = self.crossing.applied_to(kept) if self.crossing else kept
        kept = self.libraries.applied_to(kept) if self.libraries else kept
        own = self.toolkit.applied_to(kept, self.compiler)
        own |= {"CC": str(self.compiler.cc), "CXX": str(self.compiler.cxx), **self.variables}
        return own | {"PATH": environ.search_path(self.wrappers, own.get("PATH"))}

    def cache_variables(self, layout: str, *, trusted: bool) -> dict[str, str]:
        return self.cache.for_sources(layout, trusted=trusted) if self.cache else {}

    def cache_results(self) -> tuple[int, dict[str, int]]:
        """The hits, and the other compiles by their reason, which is "" if none is known."""
        if not self.cache:
            return 0, {}
        usage = self.cache.usage()
        return usage.hits, {k: it for k, it in {"": usage.misses, **usage.uncached}.items() if it}

    def around(self, command: Command) -> Command:
        """What to run in place of a command that compiles, so that its cache has a server."""
        return self.cache.around(command) if self.cache else command

    def __str__(self) -> str:
        return f"{self.compiler}, {self.toolkit}" if self.toolkit.name else str(self.compiler)


def host_compiler(target: Target) -> Compiler:
    return Compiler.at(host_program(target, "CC", "cc"), host_program(target, "CXX", "c++"))


def host_setting(target: Target, name: str) -> str | None:
    return target.env.get(name, os.environ.get(name))


def host_program(target: Target, variable: str, default: str) -> Path:
    name = host_setting(target, variable) or default
    if not (found := shutil.which(name)):
        raise BuildError(
            f"there is no compiler named {name!r}",
            fix=f"install one (build-essential, gcc-c++), or set {variable} to a single program",
        )
    return Path(found).absolute()
