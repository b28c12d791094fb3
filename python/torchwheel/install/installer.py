"""A cell's venvs, which all hold one torch and the same releases of its companions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.indexes.client import IndexClient
from torchwheel.indexes.sources import Source, exactly
from torchwheel.install.companions import bound_on, choose_companion
from torchwheel.install.programs import with_native_wheels
from torchwheel.install.pylock import Lock
from torchwheel.install.request import Request
from torchwheel.install.uv import Uv
from torchwheel.install.venv import Venv
from torchwheel.plan import Cell, Project, without_torch
from torchwheel.variants import facts


@dataclass(frozen=True)
class Installer:
    """`spare_python` provides an interpreter if the machine's will not do."""

    cell: Cell
    source: Source
    uv: Uv
    lock: Lock | None = None
    spare_python: Callable[[], Path] | None = None

    def venv(self, path: Path, lock_group: str) -> Venv:
        """Nothing is installed until its `sync`."""
        python, overrides = self.cell.python, self.cell.target.overrides
        pins = self.lock.of(lock_group) if self.lock else ()
        venv = Venv(path, python, self.source, self.uv, overrides, pins, self.spare_python)
        venv = replace(venv, platform=self.cell.platform)
        if self.spare_python and (self.cell.is_cross or self.cell.platform.is_newer_than_host):
            return replace(venv, interpreter=self.spare_python())
        return venv

    def with_companions(self, requirements: Sequence[str]) -> list[str]:
        """The requirements, and after them an exact pin on each companion among them."""
        if self.lock:
            return list(requirements)
        required = [Requirement(text) for text in requirements if self.cell.applies(text)]
        settled = [*map(Requirement, self.cell.target.overrides), *(r for r in required if r.url)]
        names = facts.companions() & {canonicalize_name(r.name) for r in required}
        names -= {canonicalize_name(r.name) for r in settled}
        return [*requirements, *(self._pin(name, required) for name in sorted(names))]

    def at_run_time(self, declared: Sequence[str], extension: str | None = None) -> list[str]:
        """What to install beside the cell's wheels. The extension itself is on no index yet."""
        wanted = filter(self.cell.applies, declared)
        return self.with_companions([t for t in wanted if not self.cell.is_extension(t, extension)])

    def to_build(self, project: Project) -> list[str]:
        """Left to themselves, backends take whichever CMake and ninja the machine has."""
        tools = ["cmake", "ninja"] if project.uses_cmake else ["ninja"]
        declared = without_torch(project.build_requires)
        return self.with_companions([*declared, *tools, *self._configured])

    def resolve(self, requirements: Sequence[str], folder: Path) -> list[dict[str, Any]]:
        """The packages that a venv with those requirements would hold, as a lock lists them."""
        cell = self.cell
        request = Request(
            folder, self.source, cell.python, self.uv, cell.target.overrides, cell.platform
        )
        packages = request.resolve(requirements)
        return with_native_wheels(packages, cell.python, self.uv) if cell.is_cross else packages

    @property
    def _configured(self) -> list[str]:
        return [*self.cell.target.build_requires, *self.cell.target.companions]

    def _pin(self, name: str, required: list[Requirement]) -> str:
        cell, torch = self.cell, self.source.torch
        client = IndexClient(self.uv.settings, recall="unreachable")
        # What any of the cell's venvs asks narrows the choice for all. A floor is on its own.
        declared = [*self._configured, *cell.target.add_dependencies, *cell.project.build_requires]
        declared += [text for project in cell.projects for text in project.dependencies]
        limits = [*required, *map(Requirement, declared if torch == cell.torch else [])]
        wanted = bound_on(name, limits, cell.platform, cell.python)
        version, is_guess = choose_companion(name, wanted, cell, self.source, client)
        if is_guess:
            self.uv.runner.log.note(
                f"no {name} says that it suits torch {torch.release}, so the newest that does not "
                f"exclude it was taken, {version.public}; pin another in `companions` if it fails"
            )
        return exactly(name, str(version))
