"""The build venv: the cell's torch, and what the project needs to build."""

from torchwheel.install.source import Source, find_torch
from torchwheel.install.venv import Venv
from torchwheel.job import Job
from torchwheel.project import is_torch
from torchwheel.toolchain import python


def locate_torch(job: Job) -> Source:
    source = find_torch(job.cell.torch, job.cell.python, job.uv)
    detour = f" ({source.detour})" if source.detour else ""
    job.say(f"torch {source.torch} comes from {source}{detour}")
    return source


def prepare_build_env(job: Job, source: Source) -> Venv:
    project = job.cell.project
    requirements = [text for text in project.build_requires if not is_torch(text)]
    # Left to themselves, backends take whichever of these the machine has.
    requirements += (
        ["cmake", "ninja"] if (project.folder / "CMakeLists.txt").exists() else ["ninja"]
    )
    venv = python.venv(job, "build-env", source)
    requirements += job.cell.target.companions
    venv.sync(job.pin_companions(requirements, source), keep_additions=True)
    return venv
