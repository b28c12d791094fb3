"""Compilers, as they describe themselves."""

import platform
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.system import environ
from torchwheel.system.process import query

# Each of these would bring a part of the machine's own toolchain into a managed build.
MACHINE_TOOLS = re.compile(
    r"CC|CXX|CPP|AR|AS|LD|NM|RANLIB|STRIP|OBJCOPY|LD(CXX)?SHARED|GCC_EXEC_PREFIX|COMPILER_PATH"
    r"|CUDA(CXX|HOSTCXX|_HOME|_PATH|_ROOT|_BIN_PATH|_INC_PATH|_LIB_PATH|_NVCC_EXECUTABLE)"
    r"|CUDA_TOOLKIT_ROOT\w*|CUDAToolkit_ROOT|NVCC_CCBIN|PYTORCH_NVCC"
)


def _ask(program: Path, option: str) -> str:
    answer = query([program, option], env=environ.inherited() | {"LC_ALL": "C"})
    if not answer:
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
        banner = _ask(cxx, "--version").splitlines()[0]
        # The parentheses hold the vendor's own numbers.
        number = re.search(r"(?<!\S)\d+(\.\d+)+", re.sub(r"\(.*?\)", "", banner))
        if not number:
            raise BuildError(f"{cxx} gives no version: {banner}", fix="set CXX to g++ or clang++")
        return cls(cc, cxx, "clang" if "clang" in banner else "gcc", Version(number[0]))

    def __str__(self) -> str:
        return f"{self.family} {self.version}"


@dataclass(frozen=True)
class Toolkit:
    """A CUDA toolkit. `chosen_by` is the variable that named it, if the user did."""

    home: Path
    nvcc: Path
    version: Version
    chosen_by: str | None = None

    @classmethod
    def at(cls, home: Path, nvcc: Path, chosen_by: str | None = None) -> Self:
        banner = _ask(nvcc, "--version")
        number = re.search(r"release (\d+\.\d+)(?:, V\1(\.\d+))?", banner)
        if not number:
            raise BuildError(f"{nvcc} gives no version", evidence=banner, fix="name an nvcc")
        return cls(home, nvcc, Version(number[1] + (number[2] or "")), chosen_by)

    @property
    def takes_seed(self) -> bool:
        """Whether it has `--frandom-seed`, without which no two compiles give the same bytes."""
        return self.version >= Version("12.9")

    def gpus(self) -> list[str]:
        """The compute capabilities that it compiles for, such as `9.0`."""
        codes = re.findall(r"^sm_(\d+)(\d)$", _ask(self.nvcc, "--list-gpu-code"), re.MULTILINE)
        return sorted((f"{major}.{minor}" for major, minor in codes), key=Version)

    def newest_supported(self, family: str) -> int | None:
        """The newest major version of a host compiler that the toolkit's own header admits."""
        header = self.find("include/crt/host_config.h")
        text = header.read_text(encoding="utf-8", errors="replace") if header else ""
        pattern = (
            r"#if __GNUC__ (>) (\d+)" if family == "gcc" else r"#if \(__clang_major__ (>=) (\d+)"
        )
        limit = re.search(pattern, text)
        return int(limit[2]) - (limit[1] == ">=") if limit else None

    def find(self, *names: str) -> Path | None:
        """A file of the toolkit, in NVIDIA's layout, conda's or Debian's."""
        places = ("{}", "targets/*/{}")
        found = (self.home.glob(place.format(name)) for place in places for name in names)
        return next((path for paths in found for path in paths if path.exists()), None)


@dataclass(frozen=True)
class Toolchain:
    """Everything that compiles one cell. Only a managed one has `programs` and `variables`."""

    compiler: Compiler
    toolkit: Toolkit | None
    programs: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def platform_tag(self) -> str:
        """The tag that it promises, or `auto` for whichever one a wheel earns."""
        return f"manylinux_2_28_{platform.machine()}" if self.programs else "auto"

    def applied_to(self, env: Mapping[str, str]) -> dict[str, str]:
        """That environment, changed so that a build finds this toolchain and no other."""
        kept = {k: v for k, v in env.items() if not (self.programs and MACHINE_TOOLS.fullmatch(k))}
        nvcc_folder = self.toolkit.nvcc.parent if self.toolkit else None
        path = environ.search_path(self.programs, nvcc_folder, env.get("PATH"))
        if self.toolkit and not self.toolkit.chosen_by:
            # find_package(Torch) runs a program that needs libcudart, which the machine may lack.
            libraries = (self.toolkit.home / "lib", env.get("LD_LIBRARY_PATH"))
            kept["LD_LIBRARY_PATH"] = environ.search_path(*libraries)
        return kept | self.environ() | {"PATH": path}

    def environ(self) -> dict[str, str]:
        """The variables by which CMake, `find_package(Torch)` and setuptools find it."""
        env = {"CC": self.compiler.cc, "CXX": self.compiler.cxx}
        if self.toolkit:
            homes = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT")
            env |= dict.fromkeys(homes, self.toolkit.home)
            env |= {"CUDACXX": self.toolkit.nvcc, "CUDAHOSTCXX": self.compiler.cxx}
            env |= {"NVCC_CCBIN": self.compiler.cxx, "CUDA_NVCC_EXECUTABLE": self.toolkit.nvcc}
        return {name: str(path) for name, path in env.items()} | dict(self.variables)

    def __str__(self) -> str:
        return str(self.compiler) + (f", nvcc {self.toolkit.version}" if self.toolkit else "")
