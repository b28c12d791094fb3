"""The machine's ROCm: which one, how a build finds it, and whether it will do."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.install import Venv
from torchwheel.plan import Cell
from torchwheel.system import environ, storage
from torchwheel.toolchain.cmake import literal, with_toolchain_file
from torchwheel.toolchain.hiding import Traces
from torchwheel.toolchain.installed import InstalledToolkit
from torchwheel.toolchain.model import Compiler, ask
from torchwheel.variants import Rocm

_OPT = Path("/opt")
# CMake's own, and those of HIP's package for CMake, new and old.
_CMAKE_ARCHS = ("CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS")
_REFUSED_ARCH = r"(?:invalid target ID|unsupported HIP gpu architecture):? '?([\w:+-]+)"


@dataclass(frozen=True)
class RocmToolkit(InstalledToolkit):
    """Its `version` is ROCm's, or HIP's where ROCm's is not noted, as in a distribution's."""

    name = "hipcc"
    programs = ("hipcc",)
    home_variables = ("ROCM_PATH", "ROCM_HOME", "HIP_PATH")
    compiler_variable = "HIPCXX"
    traces = Traces(
        programs=("hipcc", "hipconfig", "rocm-sdk", "rocminfo", "rocm-smi", "amd-smi"),
        variables=Rocm.toolkit_variables,
        homes=("opt/rocm*",),
        yields_to_env=True,
    )

    @classmethod
    def product(cls, cell: Cell) -> str:
        release = _rocm_of(cell).version
        return f"ROCm {release} with its HIP development packages, as AMD's rocm/dev images have it"

    @classmethod
    def own_homes(cls, cell: Cell) -> list[Path]:
        release = _rocm_of(cell).version
        patterns = (f"rocm-{release}", f"rocm-{release}.*", f"rocm/core-{release}")
        return [home for it in patterns for home in sorted(_OPT.glob(it), reverse=True)]

    @classmethod
    def usual_homes(cls, _cell: Cell) -> list[Path]:
        return [_OPT / "rocm"]

    @classmethod
    def version_of(cls, home: Path, program: Path) -> Version | None:
        noted = re.match(r"\d+(\.\d+){1,2}", storage.read_stamp(home / ".info" / "version") or "")
        if noted:
            return Version(noted[0])
        said = re.search(r"HIP version: (\d+\.\d+)", ask(program, "--version"))
        return Version(said[1]) if said else None

    def match(self, cell: Cell) -> None:
        wanted = _rocm_of(cell)
        if self.version and Rocm(self.version).hip_major != wanted.hip_major:
            raise BuildError(
                f"{self.program} is ROCm {self.version}, but torch {cell.torch} has "
                f"ROCm {wanted.version}",
                cause="the wheel would need another libamdhip64 than the one that torch provides",
                fix=self.how_to_get(cell),
            )

    def doubts(self, cell: Cell) -> list[str]:
        wanted = _rocm_of(cell).version
        if not (self.version and wanted) or self.version.release[:2] == wanted.release[:2]:
            return []
        return [f"hipcc is ROCm {self.version}, but torch has {wanted}; that usually works"]

    def applied_to(self, env: dict[str, str], _compiler: Compiler) -> dict[str, str]:
        """With the variables by which CMake, `find_package(Torch)` and setuptools find it."""
        own = dict.fromkeys(("ROCM_PATH", "ROCM_HOME"), str(self.home))
        own |= {"HIP_PATH": str(self.home)} if "HIP_PATH" in env else {}
        own["PATH"] = self.first_on_path(env)
        own["CMAKE_PREFIX_PATH"] = environ.search_path(env.get("CMAKE_PREFIX_PATH"), self.home)
        # CMake refuses hipcc, and left to itself takes the first clang++ that it sees.
        clangs = (self.home / folder / "bin" / "clang++" for folder in ("lib/llvm", "llvm"))
        if "HIPCXX" not in env and (clang := next(filter(Path.is_file, clangs), None)):
            own["HIPCXX"] = str(clang)
        return env | own

    def answering(self, env: dict[str, str], cell: Cell, work: Path, _venv: Venv) -> dict[str, str]:
        """Each of these would otherwise ask the builder's GPU, or fall back on one of its own."""
        archs = [str(arch) for arch in cell.target.archs]
        lines = [f'set({it} {literal(";".join(archs))} CACHE STRING "")' for it in _CMAKE_ARCHS]
        env = with_toolchain_file(env, work / "rocm" / "archs.cmake", lines)
        listed = work / "rocm" / "target.lst"  # for rocm_agent_enumerator
        storage.write_atomically(listed, "".join(f"{arch}\n" for arch in archs))
        return env | {"HCC_AMDGPU_TARGET": ",".join(archs), "ROCM_TARGET_LST": str(listed)}

    def trial(self, cell: Cell) -> tuple[str, str, Sequence[str]]:
        archs = [f"--offload-arch={arch}" for arch in cell.target.archs]
        text = "#include <hip/hip_runtime.h>\n__global__ void empty() {}\n"
        return "empty.hip", text, [*archs, "-c"]

    def refused_archs(self, cell: Cell, output: str) -> BuildError | None:
        if lacking := dict.fromkeys(re.findall(_REFUSED_ARCH, output)):
            return BuildError(
                f"{self} cannot compile for arch {', '.join(lacking)}",
                fix=f"change `archs` in [targets.{cell.target.name}], or use a ROCm that has it",
            )
        return None


def _rocm_of(cell: Cell) -> Rocm:
    assert isinstance(cell.accelerator, Rocm)
    return cell.accelerator
