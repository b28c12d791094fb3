"""The venvs that are made before the compile."""

from torchwheel.diagnosis import CONFLICT
from torchwheel.errors import BuildError
from torchwheel.install.source import Source, find_torch
from torchwheel.install.venv import Venv
from torchwheel.job import Job
from torchwheel.parent import disagreement, own_torch_limits
from torchwheel.project import is_torch
from torchwheel.toolchain import python
from torchwheel.wheels import Wheel


def locate_torch(job: Job) -> Source:
    source = find_torch(job.cell.torch, job.cell.python, job.uv)
    detour = f" ({source.detour})" if source.detour else ""
    job.say(f"torch {source.torch} comes from {source}{detour}")
    return source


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
    declared = [
        text for text in (*job.cell.project.dependencies, *built.requires) if not is_torch(text)
    ]
    if job.cell.project.name is None:
        return  # which requirement is the extension itself, only its setup.py can tell
    try:
        python.venv(job, "smoke-env", source).sync(job.runtime_requirements(declared, source))
    except BuildError as error:
        if error.cause != CONFLICT:
            raise
        raise disagreement(job.cell, job.root, error.evidence) from None
