"""Refuse a toolchain that cannot build the cell, before minutes are spent finding that out."""

from torchwheel.build.job import Job
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.system import environ, storage
from torchwheel.toolchain.model import Toolchain, Toolkit


def check_toolchain(job: Job, toolchain: Toolchain) -> None:
    if toolkit := toolchain.toolkit:
        _cuda_matches_torch(job, toolkit)
        _compiler_suits(toolkit, toolchain)
        _archs_exist(job, toolkit)
        _runtime_exists(toolkit)
        _a_kernel_compiles(job, toolchain, toolkit)


def _replace(toolkit: Toolkit) -> str:
    if toolkit.chosen_by:
        return f"unset {toolkit.chosen_by} to use the toolkit that torchwheel installs"
    return f"delete {storage.cache_folder() / 'toolchains'} to have it installed again"


def _cuda_matches_torch(job: Job, toolkit: Toolkit) -> None:
    torch = job.cell.torch
    cuda = torch.variant.cuda
    assert cuda
    mismatch = f"{toolkit.nvcc} is CUDA {toolkit.version}, but torch {torch} has CUDA {cuda}"
    if toolkit.version.major != cuda.major:
        raise BuildError(mismatch, cause="CUDA's major versions do not mix", fix=_replace(toolkit))
    if toolkit.version.minor != cuda.minor:
        job.note(f"nvcc is CUDA {toolkit.version}, but torch has {cuda}; that usually works")


def _compiler_suits(toolkit: Toolkit, toolchain: Toolchain) -> None:
    compiler = toolchain.compiler
    use_host = 'set toolchain = "host", and ' if toolchain.programs else ""
    newest = toolkit.newest_supported(compiler.family)
    if newest and compiler.version.major > newest:
        raise BuildError(
            f"{compiler.cxx} is {compiler}, which is too new for nvcc {toolkit.version}",
            fix=f"{use_host}set CC and CXX to {compiler.family} {newest} or older",
        )


def _archs_exist(job: Job, toolkit: Toolkit) -> None:
    target, gpus = job.cell.target, toolkit.gpus()
    if lacking := [str(arch) for arch in target.archs if f"{arch.major}.{arch.minor}" not in gpus]:
        raise BuildError(
            f"nvcc {toolkit.version} cannot compile for arch {', '.join(lacking)}",
            cause=f"it knows {', '.join(gpus)}",
            fix=f"change `archs` in [targets.{target.name}], or add a target whose CUDA has it",
        )


def _runtime_exists(toolkit: Toolkit) -> None:
    if not toolkit.find("lib64/libcudart.so", "lib/libcudart.so", "lib/*/libcudart.so"):
        raise BuildError(
            f"the CUDA toolkit in {toolkit.home} is incomplete: it has no libcudart.so",
            fix=f"install its runtime's development files, or {_replace(toolkit)}",
        )


def _a_kernel_compiles(job: Job, toolchain: Toolchain, toolkit: Toolkit) -> None:
    """Finds what no version number shows, such as an nvvm that is newer than ptxas."""
    archs = job.cell.target.archs
    trial, passed = job.folder / "preflight", storage.digest(repr(toolchain), archs)
    if storage.read_stamp(trial / "passed") == passed:
        return
    storage.write_atomically(trial / "trial.cu", "__global__ void trial() {}\n")
    # The plain archs are in nvcc's list, but it does not list those with a suffix.
    tried = {archs[0].sm, *(arch.sm for arch in archs if arch.suffix)}
    codes = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in sorted(tried)]
    command = [str(toolkit.nvcc), "-ccbin", str(toolchain.compiler.cxx), *codes, "-c", "trial.cu"]
    env = toolchain.applied_to(environ.inherited() | job.variables())
    done = job.runner.run(command, env=env, cwd=trial)
    if not done.ok:
        problem = f"nvcc {toolkit.version} cannot compile an empty kernel with {toolchain.compiler}"
        raise diagnose(problem, done, fix=_replace(toolkit))
    storage.write_atomically(trial / "passed", passed)
