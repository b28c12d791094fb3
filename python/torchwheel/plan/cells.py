"""From the configuration to cells. Planning reads a few files and starts nothing."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from torchwheel.errors import UsageError
from torchwheel.findings import Finding
from torchwheel.plan.config.model import Config, Target
from torchwheel.plan.config.reader import ConfigError, config_problem, read_config
from torchwheel.plan.project import Project, default_pyproject, is_torch, read_project
from torchwheel.variants import Accelerator, Platform, TorchBuild, host, plain_name, same_project
from torchwheel.wording import suggest


@dataclass(frozen=True)
class Cell:
    """One target, for one torch release, on one Python and platform."""

    target: Target
    torch: TorchBuild
    python: str
    platform: Platform
    project: Project
    parent: Project | None = None

    @property
    def accelerator(self) -> Accelerator:
        return self.torch.variant.accelerator

    @property
    def projects(self) -> list[Project]:
        return [self.project, self.parent] if self.parent else [self.project]

    @property
    def pyprojects(self) -> list[Path]:
        return [project.pyproject.resolve() for project in self.projects if project.pyproject]

    @property
    def group(self) -> str:
        """Shared by the cells that differ only in Python, and so may share a wheel."""
        return f"{self.target.name}-torch{self.torch.release}"

    @property
    def id(self) -> str:
        return f"{self.group}-cp{self.python.replace('.', '')}"

    @property
    def names(self) -> tuple[str, ...]:
        """The words that select it."""
        return self.target.name, self.group, self.id

    @property
    def distribution(self) -> str | None:
        """The wheel's name, unless only running `setup.py` can tell."""
        return self.rename(self.project.name) if self.project.name else None

    @property
    def suffix(self) -> str:
        if self.target.destination == "index":
            return ""
        return f"-{self.target.name}" if self.target.suffix is None else self.target.suffix

    @property
    def local_version(self) -> str | None:
        if self.target.destination != "index":
            return None
        return f"{self.target.name}.torch{self.torch.release}"

    @property
    def exact_torch(self) -> str:
        return f"torch=={self.torch.release}"

    @property
    def torch_requirement(self) -> str:
        """What the wheel requires, unless it turns out to link a GPU's library dynamically."""
        floor = self.target.stable_abi
        return f"torch>={floor}" if floor else self.exact_torch

    @property
    def floor(self) -> TorchBuild | None:
        """The oldest torch that a stable-ABI wheel admits, unless that is the cell's own."""
        if not self.target.stable_abi:
            return None
        oldest = TorchBuild(Version(f"{self.target.stable_abi}.0"), self.torch.variant)
        return None if oldest == self.torch else oldest

    @property
    def variables(self) -> dict[str, str]:
        """What a project's build and tests are told."""
        target = self.target
        own = {
            "TORCHWHEEL_TARGET": target.name,
            "TORCHWHEEL_TORCH_VERSION": str(self.torch.release),
        }
        if target.stable_abi:
            own["TORCHWHEEL_STABLE_ABI"] = str(target.stable_abi)
        return {**target.env, **own, **self.accelerator.build_variables(target.archs)}

    def is_extension(self, requirement: str, built_name: str | None = None) -> bool:
        """Whether a requirement names the extension, under any variant's name."""
        names = filter(None, (self.project.name, self.distribution, built_name))
        return any(same_project(Requirement(requirement).name, name) for name in names)

    def rename(self, declared: str) -> str:
        name = plain_name(declared)
        # A pyproject may already carry a suffix of the user's own.
        return name.removesuffix(self.suffix) + self.suffix

    def applies(self, requirement: str) -> bool:
        """Whether a requirement's marker holds here, with no extra chosen."""
        return self.platform.needs(Requirement(requirement), self.python)

    def installs(self, wheel_name: str) -> bool:
        return self.platform.installs(parse_wheel_filename(wheel_name)[3], self.python)


@dataclass(frozen=True)
class Plan:
    """A valid configuration and all of its cells."""

    config: Config
    cells: tuple[Cell, ...]

    def select(self, names: Sequence[str]) -> tuple[Cell, ...]:
        """The cells that targets or cell ids name; all of them if there are no names."""
        known = dict.fromkeys(name for cell in self.cells for name in cell.names)
        for name in names:
            if name.lower() not in known:
                raise UsageError(
                    f"{self.config.file.name} has no target or cell {name!r}",
                    fix=suggest(name, known),
                )
        wanted = {name.lower() for name in names} or set(known)
        return tuple(cell for cell in self.cells if wanted.intersection(cell.names))


def load_plan(root: Path) -> Plan:
    """Read and check the configuration in `root`. Raises ConfigError with every mistake."""
    problems: list[Finding] = []
    config = read_config(root, problems)
    cells = read_cells(config, problems)
    problems += _floors_above_torch(cells, config)
    problems += _name_clashes(cells, config)
    problems += _pins_that_admit_no_cell(cells, config)
    if problems:
        raise ConfigError(problems)
    return Plan(config, tuple(cells))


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

    def read(folder: Path, family: str, chosen: Path | None = None) -> Project:
        pyproject = chosen or default_pyproject(folder, family)
        try:
            return read_project(folder, pyproject)
        except ValueError as error:
            file = os.path.relpath(pyproject or "", config.root)
            problems.append(config_problem(file, "", str(error)))
            return Project(folder)

    cells, platform = [], host()
    for target in config.targets:
        family = target.variant.accelerator.family
        project = read(target.source, family, target.pyproject)
        parent = read(target.parent, family) if target.parent else None
        for release, python in itertools.product(target.torch, target.python):
            torch = TorchBuild(release, target.variant)
            cells.append(Cell(target, torch, python, platform, project, parent))
    return cells


def _problem(config: Config, cell: Cell, key: str, message: str) -> Finding:
    return config_problem(
        config.file.name, f"{config.prefix}targets.{cell.target.name}{key}", message
    )


def _floors_above_torch(cells: list[Cell], config: Config) -> Iterator[Finding]:
    for cell in cells:
        floor, release = cell.target.stable_abi, cell.torch.release
        if floor and floor > Version(release.base_version):
            message = (
                f"torch {release} is older than the floor {floor}; raise one or lower the other"
            )
            yield _problem(config, cell, ".stable-abi", message)


def _name_clashes(cells: list[Cell], config: Config) -> Iterator[Finding]:
    owners: dict[tuple[str, str | None], Cell] = {}
    for cell in cells:
        name = cell.distribution or cell.rename(cell.project.folder.name)
        owner = owners.setdefault((canonicalize_name(name), cell.local_version), cell)
        if owner.group != cell.group:
            other_way = "" if owner.target is cell.target else ", or give each its own suffix"
            message = (
                f"{owner.group} and {cell.group} would write the same file name for {name}; set "
                f'destination = "index", which tells them apart by local version{other_way}'
            )
            yield _problem(config, cell, "", message)


def _pins_that_admit_no_cell(cells: list[Cell], config: Config) -> Iterator[Finding]:
    """A pin that no user of its pyproject meets is stale, and rewriting it would hide that."""
    users: dict[tuple[Path, str, str], list[Cell]] = {}
    for cell in cells:
        for declaration in _torch_pins(cell):
            users.setdefault(declaration, []).append(cell)
    for (pyproject, key, pin), its_cells in users.items():
        builds = sorted({str(cell.torch) for cell in its_cells})
        if any(Requirement(pin).specifier.contains(build, prereleases=True) for build in builds):
            continue
        message = f"{pin!r} admits none of the targets that use it ({', '.join(builds)})"
        if (extension := its_cells[0].project.declared_in) != pyproject:
            message += f", so it cannot agree with {os.path.relpath(extension, config.root)}"
        message += f"; change it, or `torch` in {config.file.name}"
        yield config_problem(os.path.relpath(pyproject, config.root), key, message)


def _torch_pins(cell: Cell) -> Iterator[tuple[Path, str, str]]:
    """Each requirement on torch that holds for the cell, after its file and key."""
    for project in cell.projects:
        declared = {
            "build-system.requires": project.build_requires,
            "project.dependencies": project.dependencies,
        }
        for key, requirements in declared.items():
            pins = filter(cell.applies, filter(is_torch, requirements))
            yield from ((project.declared_in, key, pin) for pin in pins)
