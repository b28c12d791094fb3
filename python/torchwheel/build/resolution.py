"""What goes into a cell's lock: its Python packages, its toolchain and its sources."""

from typing import Any

from torchwheel import toolchain
from torchwheel.build.pipeline import GROUP_IN_LOCK, Pipeline
from torchwheel.build.stages.compile import must_ask_backend
from torchwheel.install.fetch import Fetcher
from torchwheel.install.pylock import Pinned
from torchwheel.plan import Artifact, without_torch
from torchwheel.plan.placeholders import PROJECT, of_source


def resolve_packages(pipeline: Pipeline) -> dict[str, list[dict[str, Any]]]:
    """The packages of each venv that a build would make, by their group in a lock."""
    installer = pipeline.installer
    artifact, target = Artifact((installer.cell,)), installer.cell.target
    wanted, at_run_time = {}, [*target.add_dependencies, *target.test_requires]
    for compilation in filter(None, (*artifact.compilations, artifact.parent)):
        project = compilation.cell.project
        added: list[str] = []
        required = [*project.dependencies]
        if must_ask_backend(compilation.cell):
            # Its setup.py may import torch and look for nvcc, so it gets all that a build gets.
            added, required = pipeline.set_up(compilation).requirements()
        wanted[GROUP_IN_LOCK[compilation.role]] = installer.to_build(project) + added
        at_run_time += required
    wanted["smoke"] = installer.at_run_time(without_torch(at_run_time))
    with pipeline.log.stage("resolve"):
        folder = pipeline.folder / "resolve"
        return {group: installer.resolve(texts, folder) for group, texts in wanted.items()}


def pin_the_rest(pipeline: Pipeline) -> dict[str, Pinned]:
    """All that a build takes besides Python packages, by its name in a lock."""
    cell = pipeline.installer.cell.at({PROJECT: pipeline.snapshot.root})
    with pipeline.log.stage("pin"):
        return toolchain.pin(cell, pipeline.installer.uv) | follow_revisions(pipeline)


def follow_revisions(pipeline: Pipeline) -> dict[str, Pinned]:
    """Ask again what each source's `rev` stands for. A lock leaves nothing to ask."""
    installer, root = pipeline.installer, pipeline.snapshot.root
    sources = (it for it in installer.cell.target.sources if not (it.path or installer.lock))
    return {of_source(it.name): Fetcher(it, root, installer.uv).pin() for it in sources}
