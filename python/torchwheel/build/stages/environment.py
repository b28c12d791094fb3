"""The venvs that are made before the compile."""

from dataclasses import replace

from torchwheel.build.job import Job
from torchwheel.build.parent import check_pin, disagreement, is_extension, own_torch_limits
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import ConflictError
from torchwheel.install.source import Kind, Source, UnavailableError, default_build, find_torch
from torchwheel.install.venv import Venv
from torchwheel.plan.project import is_torch
from torchwheel.toolchain import python
from torchwheel.variants.names import TorchBuild
from torchwheel.wheel.distribution import Wheel


def locate_torch(job: Job) -> Source:
    source = job.ask_index(lambda: find_torch(job.cell.torch, job.cell.python, job.uv))
    detour = f" ({source.detour})" if source.detour else ""
    job.say(f"torch {source.torch} comes from {source}{detour}")
    return source


def locate_floor(job: Job, floor: TorchBuild, own: Source) -> Source | None:
    """A stable-ABI wheel links no CUDA library, so a CUDA build of any variant will do.

    A cpu wheel would load on one too, but that is not worth gigabytes to someone who builds it.
    """
    uv = job.uv
    if own.kind is Kind.WHEELHOUSE:  # whoever brings their own torch wants no torch index asked
        uv = replace(uv, settings=replace(uv.settings, torch_index=None))
    try:
        try:
            return job.ask_index(lambda: find_torch(floor, job.cell.python, uv))
        except UnavailableError as error:
            other = default_build(floor, job.cell.python, uv) if floor.variant.cuda else None
            job.checks.worth_retrying |= not (other or error.certain)
            return other
    except BuildError as error:  # no answer, which is no fault of the wheel's
        job.runner.write(error.problem)
        job.checks.worth_retrying = True
        return None


def build_requirements(job: Job, source: Source) -> list[str]:
    project = job.cell.project
    declared = [text for text in project.build_requires if not is_torch(text)]
    # Left to themselves, backends take whichever of these the machine has.
    uses_cmake = project.uses_scikit_build_core or (project.folder / "CMakeLists.txt").exists()
    tools = ["cmake", "ninja"] if uses_cmake else ["ninja"]
    return job.pin_companions([*declared, *tools, *job.cell.target.companions], source)


def prepare_build_env(job: Job, source: Source) -> Venv:
    venv = python.venv(job, "build-env", source)
    venv.sync(build_requirements(job, source), keep_additions=True)
    return venv


def check_parent_agrees(job: Job, source: Source, built: Wheel) -> None:
    """Install what the two packages require, to learn before the compile whether that can be."""
    own_torch_limits(job.cell, job.root, built.requires)
    if version := job.cell.project.version:
        for pin in (text for text in built.requires if is_extension(text, job.cell)):
            check_pin(pin, job.cell, job.root, version)
    declared = [
        text for text in (*job.cell.project.dependencies, *built.requires) if not is_torch(text)
    ]
    if job.cell.project.name is None:
        return  # which requirement is the extension itself, only its setup.py can tell
    try:
        python.venv(job, "smoke-env", source).sync(job.runtime_requirements(declared, source))
    except ConflictError as error:
        raise disagreement(job.cell, job.root, error.evidence) from None
