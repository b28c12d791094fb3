"""The CUDA toolkit of a cell: which one, how a build finds it, and whether it will do."""

import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.install import Uv, Venv
from torchwheel.install.pylock import Lock, Pinned
from torchwheel.plan import Cell
from torchwheel.system import Runner, environ, storage
from torchwheel.toolchain import cross
from torchwheel.toolchain.conda import toolchains_folder
from torchwheel.toolchain.cuda import assemble
from torchwheel.toolchain.cuda.gpus import StandInGpus
from torchwheel.toolchain.hiding import Traces
from torchwheel.toolchain.model import Compiler, Toolchain, Toolkit, ask, host_program, host_setting
from torchwheel.toolchain.scripts import launch
from torchwheel.toolchain.wrappers import SCRIPTS, Wrappers
from torchwheel.variants import Arch, Cuda

_FIRST_WITH_SEED = Version("12.9")  # without --frandom-seed, no two compiles give the same bytes
# How the toolkit's own header refuses a host compiler that is too new.
_COMPILER_LIMITS = {"gcc": r"#if __GNUC__ (>) (\d+)", "clang": r"#if \(__clang_major__ (>=) (\d+)"}


@dataclass(frozen=True)
class CudaToolkit(Toolkit):
    """`chosen_by` is the variable that named it, if the user did."""

    name = "nvcc"
    traces = Traces(
        programs=("nvcc", "nvidia-smi"),
        variables=f"{Cuda.toolkit_variables}|NVCC|CUDATOOLKIT_(ROOT|HOME)",
        homes=("usr/local/cuda*", "opt/cuda*", "usr/cuda", "usr/lib/cuda"),
    )
    home: Path
    nvcc: Path
    version: Version
    chosen_by: str | None = None

    @classmethod
    def provide(cls, cell: Cell, build_env: Venv, lock: Lock | None) -> Self:
        return cls._chosen(cell) or cls._at(assemble.install(_cuda_of(cell), build_env, lock))

    @classmethod
    def require(cls, cell: Cell) -> None:
        if cell.is_cross and not cell.accelerator.crosses:
            pattern = f"{cell.target.name}-*-{cell.platform.machine}"
            raise BuildError(
                f"CUDA {_cuda_of(cell)} is not cross-compiled for {cell.platform.machine}",
                cause="the toolkit for that is put together from packages that begin with CUDA 13",
                fix=f'exclude = ["{pattern}"], or {cross.elsewhere(cell)}',
            )

    @classmethod
    def pin(cls, cell: Cell, uv: Uv) -> dict[str, Pinned]:
        cls.require(cell)
        return {} if cls._chosen(cell) else assemble.pin(_cuda_of(cell), cell.platform, uv)

    @classmethod
    def driver_stub(cls, cell: Cell, uv: Uv, lock: Lock | None) -> Path | None:
        if chosen := cls._chosen(cell):
            return chosen._find("lib64/stubs/libcuda.so", "lib/stubs/libcuda.so")  # noqa: SLF001
        return assemble.driver_stub(_cuda_of(cell), cell.platform, uv, lock)

    @classmethod
    def identity(cls, cell: Cell) -> str:
        return str(cls._chosen(cell) or assemble.requirements(_cuda_of(cell)))

    @classmethod
    def source(cls, cell: Cell, uv: Uv) -> str:
        cls.require(cell)
        if not (chosen := cls._chosen(cell)):
            return f"{_cuda_of(cell)} {assemble.source_of(_cuda_of(cell), uv)}"
        chosen._match_torch(cell, uv.runner)  # noqa: SLF001
        return f"{chosen.version} at {chosen.nvcc}, named by {chosen.chosen_by}"

    @classmethod
    def _chosen(cls, cell: Cell) -> Self | None:
        """The toolkit that the user named. An nvcc that merely is on the PATH is never taken."""
        if cell.target.is_managed:
            return None
        home = host_setting(cell.target, "CUDA_HOME")
        if host_setting(cell.target, "CUDACXX"):
            nvcc = host_program(cell.target, "CUDACXX", "nvcc")
            return cls._at(Path(home or nvcc.resolve().parent.parent), "CUDACXX", nvcc)
        if home and not Path(home, "bin", "nvcc").is_file():
            raise BuildError(
                f"CUDA_HOME is {home}, which has no bin/nvcc",
                fix="correct it, or unset it to use the toolkit that torchwheel installs",
            )
        return cls._at(Path(home), "CUDA_HOME") if home else None

    @classmethod
    def _at(cls, home: Path, chosen_by: str | None = None, nvcc: Path | None = None) -> Self:
        nvcc = nvcc or home / "bin" / "nvcc"
        banner = ask(nvcc, "--version")
        number = re.search(r"release (\d+\.\d+)(?:, V\1(\.\d+))?", banner)
        if not number:
            raise BuildError(f"{nvcc} gives no version", evidence=banner, fix="name an nvcc")
        return cls(home, nvcc, Version(number[1] + (number[2] or "")), chosen_by)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def cmake_defines(self) -> dict[str, Path]:
        return {"CUDA_TOOLKIT_ROOT_DIR": self.home}  # for find_package(Torch)

    def add_to(self, wrappers: Wrappers, cell: Cell) -> None:
        """CMake finds the toolkit by where nvcc is, so it gets the real one and a launcher."""
        (wrappers.folder / "cuda").symlink_to(self.home)
        marks = [launch.NVCC, launch.SEED] if self.version >= _FIRST_WITH_SEED else [launch.NVCC]
        python, passes = [sys.executable, "-I", "-S"], SCRIPTS / "passes.py"
        step = [*python, str(SCRIPTS / "step.py"), str(wrappers.work)]
        wrappers.write(launch.STEP, f'exec {shlex.join(step)} "$@"')
        wrappers.write("nvcc-passes", f'exec {shlex.join([*python, str(passes)])} "$@"')
        first = "export CCACHE_PREFIX_CPP=nvcc-passes\n"
        first += StandInGpus(cell.target, wrappers.work).for_every_arch()
        cached = wrappers.wrap("cached-nvcc", [self.nvcc], marks, first)
        wrappers.variables["PYTORCH_NVCC"] = cached.name
        launcher = wrappers.wrap("launch-nvcc", [], marks, first)
        wrappers.variables["CMAKE_CUDA_COMPILER_LAUNCHER"] = str(launcher)
        # CMake learns of this folder by parsing a link line, and fails to if a path has a space.
        wrappers.last_flags.append(f"-L{wrappers.folder}/cuda/lib64")
        flags = [host_setting(cell.target, f"NVCC_{end}_FLAGS") for end in ("PREPEND", "APPEND")]
        wrappers.hidden_inputs.append(f"{self} {flags} {storage.sha256_of(passes)}")

    def applied_to(self, env: dict[str, str], compiler: Compiler) -> dict[str, str]:
        """With the variables by which CMake, `find_package(Torch)` and setuptools find it."""
        homes = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT")
        own = dict.fromkeys(homes, str(self.home))
        own |= dict.fromkeys(("CUDACXX", "CUDA_NVCC_EXECUTABLE"), str(self.nvcc))
        own |= dict.fromkeys(("CUDAHOSTCXX", "NVCC_CCBIN"), str(compiler.cxx))
        own["PATH"] = environ.search_path(self.nvcc.parent, env.get("PATH"))
        if not self.chosen_by:
            # find_package(Torch) runs a program that needs libcudart, which the machine may lack.
            libraries = (self.home / "lib", env.get("LD_LIBRARY_PATH"))
            own["LD_LIBRARY_PATH"] = environ.search_path(*libraries)
            own["LIBRARY_PATH"] = environ.search_path(
                env.get("LIBRARY_PATH"), self.home / "lib/stubs"
            )
        return env | own

    def answering(self, env: dict[str, str], cell: Cell, work: Path, venv: Venv) -> dict[str, str]:
        return StandInGpus(cell.target, work).applied_to(env, venv, _cuda_of(cell))

    def answered(self, cell: Cell, work: Path) -> str | None:
        return StandInGpus(cell.target, work).note()

    def preflight(self, cell: Cell, toolchain: Toolchain, folder: Path, runner: Runner) -> None:
        self._match_torch(cell, runner)
        self._admit_compiler(toolchain)
        self._know_archs(cell)
        if not self._find("lib64/libcudart.so", "lib/libcudart.so", "lib/*/libcudart.so"):
            raise BuildError(
                f"the CUDA toolkit in {self.home} is incomplete: it has no libcudart.so",
                fix=f"install its runtime's development files, or {self._replace_it}",
            )
        self._compile_a_kernel(cell, toolchain, folder / "preflight", runner)

    @property
    def _replace_it(self) -> str:
        if self.chosen_by:
            return f"unset {self.chosen_by} to use the toolkit that torchwheel installs"
        return f"delete {toolchains_folder()} to have it installed again"

    def _match_torch(self, cell: Cell, runner: Runner) -> None:
        cuda = _cuda_of(cell)
        if self.version.major != cuda.major:
            problem = f"{self.nvcc} is CUDA {self.version}, but torch {cell.torch} has CUDA {cuda}"
            raise BuildError(
                problem,
                cause="nvcc and torch must have the same major version of CUDA",
                fix=self._replace_it,
            )
        if self.version.minor != cuda.minor:
            runner.log.note(
                f"nvcc is CUDA {self.version}, but torch has {cuda}; that usually works"
            )

    def _admit_compiler(self, toolchain: Toolchain) -> None:
        compiler, header = toolchain.compiler, self._find("include/crt/host_config.h")
        text = header.read_text(encoding="utf-8", errors="replace") if header else ""
        if not (limit := re.search(_COMPILER_LIMITS[compiler.family], text)):
            return
        newest = int(limit[2]) if limit[1] == ">" else int(limit[2]) - 1
        if compiler.version.major > newest:
            use_host = 'set toolchain = "host", and ' if toolchain.is_managed else ""
            raise BuildError(
                f"{compiler.cxx} is {compiler}, which is too new for nvcc {self.version}",
                fix=f"{use_host}set CC and CXX to {compiler.family} {newest} or older",
            )

    def _know_archs(self, cell: Cell) -> None:
        codes = re.findall(r"(?m)^sm_(\d+)(\d)$", ask(self.nvcc, "--list-gpu-code"))
        gpus, target = sorted(map(".".join, codes), key=Version), cell.target
        if lacking := [
            str(a) for a in Arch.among(target.archs) if f"{a.major}.{a.minor}" not in gpus
        ]:
            raise BuildError(
                f"nvcc {self.version} cannot compile for arch {', '.join(lacking)}",
                cause=f"it knows {', '.join(gpus)}",
                fix=f"change `archs` in [targets.{target.name}], or add a target whose CUDA has it",
            )

    def _compile_a_kernel(
        self, cell: Cell, toolchain: Toolchain, folder: Path, runner: Runner
    ) -> None:
        """Finds what no version number shows, such as an nvvm that is newer than ptxas."""
        archs, compiler = Arch.among(cell.target.archs), toolchain.compiler
        passed = storage.digest(repr(toolchain), archs)
        if storage.read_stamp(folder / "passed") == passed:
            return
        storage.write_atomically(folder / "empty.cu", "__global__ void empty() {}\n")
        # The plain archs are in nvcc's list, but it does not list those with a suffix.
        tried = {archs[0].sm, *(arch.sm for arch in archs if arch.suffix)}
        codes = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in sorted(tried)]
        command = [str(self.nvcc), "-ccbin", str(compiler.cxx), *codes, "-c", "empty.cu"]
        env = toolchain.applied_to(environ.inherited() | cell.variables)
        done = runner.run(command, env=env, cwd=folder)
        if not done.ok:
            problem = f"nvcc {self.version} cannot compile an empty kernel with {compiler}"
            raise diagnose(problem, done, fix=self._replace_it)
        storage.write_atomically(folder / "passed", passed)

    def _find(self, *names: str) -> Path | None:
        """A file of the toolkit, in NVIDIA's layout, conda's or Debian's."""
        patterns = [*names, *(f"targets/*/{name}" for name in names)]
        return next(
            (p for pattern in patterns for p in self.home.glob(pattern) if p.exists()), None
        )


def _cuda_of(cell: Cell) -> Version:
    assert isinstance(cell.accelerator, Cuda)
    return cell.accelerator.version
