"""Resolve the environments that a cell's build would make, and save them as its lock."""

import sys
from pathlib import Path
from typing import Any

from torchwheel import toolchain
from torchwheel.build.job import Job
from torchwheel.build.stages import environment, sources
from torchwheel.build.stages.compile import ask_backend, must_ask_backend
from torchwheel.install.pylock import lock_path, write_lock
from torchwheel.install.pythons import find_python
from torchwheel.install.request import write_request
from torchwheel.install.source import Source
from torchwheel.plan.project import is_torch
from torchwheel.system import storage
from torchwheel.system.git import Checkout
from torchwheel.system.toml import read_toml


def lock_cell(job: Job, source: Source, checkout: Checkout) -> Path:
    builders = {"build": job} | ({"parent": job.for_parent()} if job.cell.parent else {})
    groups, at_run_time = {}, [*job.cell.target.test_requires]
    for group, builder in builders.items():
        groups[group], dependencies = _requirements(builder, source, checkout)
        at_run_time += dependencies
    groups["smoke"] = job.runtime_requirements([r for r in at_run_time if not is_torch(r)], source)
    with job.stage("resolve"):
        resolved = {group: _resolve(job, source, wanted) for group, wanted in groups.items()}
    write_lock(path := lock_path(job.root, job.cell), job.cell, resolved)
    return path


def _requirements(job: Job, source: Source, checkout: Checkout) -> tuple[list[str], list[str]]:
    """What a project needs to build, and to run."""
    project, to_build = job.cell.project, environment.build_requirements(job, source)
    if not must_ask_backend(job):
        return to_build, [*project.dependencies]
    # Its setup.py may import torch and look for nvcc, so it gets all that a build gets.
    with job.stage("ask the backend"):
        venv = environment.prepare_build_env(job, source)
        staged = sources.stage_sources(job, checkout)
        more, to_run = ask_backend(job, staged, venv, toolchain.provide(job, venv))
    return to_build + more, to_run


def _resolve(job: Job, source: Source, requirements: list[str]) -> list[dict[str, Any]]:
    folder, python = storage.emptied(job.folder / "resolve"), job.cell.python
    overrides = job.cell.target.overrides
    options, env = write_request(folder, source, requirements, job.uv.settings, overrides)
    # uv wants an interpreter, and only a free-threaded one can stand for such a Python.
    interpreter = find_python(python) if python.endswith("t") else sys.executable
    options += ["--python", interpreter, "--python-version", python.removesuffix("t")]
    arguments = ["pip", "compile", "pyproject.toml", "--quiet", "--output-file", "pylock.toml"]
    job.uv.check("the requirements could not be resolved", [*arguments, *options], env)
    return list(read_toml(folder / "pylock.toml")["packages"])
