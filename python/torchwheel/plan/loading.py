"""From the configuration to cells. Planning reads a few files and starts nothing."""

import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchwheel.errors import UsageError
from torchwheel.findings import Finding
from torchwheel.plan.cells import Cell
from torchwheel.plan.config.model import Config, Target
from torchwheel.plan.config.reader import ConfigError, config_problem, read_config
from torchwheel.plan.contradictions import contradictions
from torchwheel.plan.job_ids import names_in
from torchwheel.plan.project import Project, default_pyproject, read_project
from torchwheel.variants import Platform, TorchBuild, host
from torchwheel.wording import suggest


@dataclass(frozen=True)
class Plan:
    """A valid configuration and all of its cells."""

    config: Config
    cells: tuple[Cell, ...]
    excluded: tuple[Cell, ...] = ()

    def select(self, patterns: Sequence[str]) -> tuple[Cell, ...]:
        """The cells that targets, cell ids or patterns of them name; all if there are none."""
        patterns = [name for word in patterns for name in names_in(word, self.cells)]
        for pattern in patterns:
            if any(cell.matches(pattern) for cell in self.cells):
                continue
            if any(cell.matches(pattern) for cell in self.excluded):
                problem = f"{self.config.file.name} excludes every cell of {pattern!r}"
                raise UsageError(problem, fix="take it out of `exclude`")
            known = dict.fromkeys(name for cell in self.cells for name in cell.names)
            problem = f"{self.config.file.name} has no target or cell {pattern!r}"
            raise UsageError(problem, fix=suggest(pattern, known))
        return tuple(cell for cell in self.cells if any(map(cell.matches, patterns or ["*"])))


def load_plan(root: Path) -> Plan:
    """Read and check the configuration in `root`. Raises ConfigError with every mistake."""
    problems: list[Finding] = []
    config = read_config(root, problems)
    cells = read_cells(config, problems)
    problems += contradictions(cells, config)
    if problems:
        raise ConfigError(problems)
    excluded = tuple(cell for cell in cells if cell.is_excluded)
    return Plan(config, tuple(cell for cell in cells if not cell.is_excluded), excluded)


def require_projects(cells: Sequence[Cell]) -> None:
    """Cells can be listed without a project to build, but no more than that."""
    for project in (project for cell in cells for project in cell.projects):
        if not project.declared_in.is_file():
            raise UsageError(
                f"{project.folder} has no pyproject.toml and no setup.py",
                fix="correct `source`, `pyproject` or `parent`",
            )


def read_cells(config: Config, problems: list[Finding]) -> list[Cell]:
    """A pyproject that is not valid goes to `problems`."""

    @functools.cache
    def read(folder: Path, family: str, chosen: Path | None = None) -> Project:
        pyproject = chosen or default_pyproject(folder, family)
        try:
            return read_project(folder, pyproject)
        except ValueError as error:
            file = os.path.relpath(pyproject or "", config.root)
            problems.append(config_problem(file, "", str(error)))
            return Project(folder)

    cells: list[Cell] = []
    for target in config.targets:
        own = []
        platforms = [*map(Platform.named, target.platforms)] or [host()]
        for release, known, python in itertools.product(target.torch, platforms, target.python):
            torch = target.build_of(release, known)
            platform = replace(known, glibc=target.manylinux or known.glibc)
            family = torch.variant.accelerator.family
            project = read(target.source, family, target.pyproject)
            parent = read(target.parent, family) if target.parent else None
            own.append(
                Cell(_for(target, torch, platform), torch, python, platform, project, parent)
            )
        cells += _bundled(own) if target.bundle else own
    return cells


def _bundled(cells: Sequence[Cell]) -> Iterator[Cell]:
    """The cells of one target, each with those that share its wheel."""
    kept = sorted((it for it in cells if not it.is_excluded), key=lambda it: it.torch)
    for cell in cells:
        alike = (it for it in kept if (it.python, it.platform) == (cell.python, cell.platform))
        yield replace(cell, parts=(*alike,) or (cell,))


def _for(target: Target, torch: TorchBuild, platform: Platform) -> Target:
    """With a cell's variant and archs. Torch's own wheels cover other GPUs on each processor."""
    accelerator = torch.variant.accelerator
    # A release that is added to a bundle must not change the others' archs.
    releases = [torch.release] if target.bundle else target.torch
    archs = target.archs or accelerator.default_archs(releases, platform)
    return replace(target, variant=torch.variant, archs=archs if accelerator.has_gpu else ())
