"""Keys that are each valid, and do not fit together or with the projects."""

import os
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.findings import Finding
from torchwheel.plan import placeholders
from torchwheel.plan.cells import Cell
from torchwheel.plan.config.model import Config
from torchwheel.plan.config.reader import config_problem
from torchwheel.plan.project import admits_python, is_torch


def contradictions(every_cell: list[Cell], config: Config) -> Iterator[Finding]:
    cells = [cell for cell in every_cell if not cell.is_excluded]
    if every_cell and not cells:
        yield _problem(config, every_cell[0], ".exclude", "leaves no cell to build")
    yield from _placeholders_for_nothing(cells, config)
    yield from _floors_above_torch(cells, config)
    yield from _name_clashes(cells, config)
    yield from _pins_that_admit_no_cell(cells, config)
    yield from _excluded_pythons(cells, config)


def _problem(config: Config, cell: Cell, key: str, message: str) -> Finding:
    return config_problem(
        config.file.name, f"{config.prefix}targets.{cell.target.name}{key}", message
    )


def _placeholders_for_nothing(cells: list[Cell], config: Config) -> Iterator[Finding]:
    for cell in cells:
        target = cell.target
        known = {placeholders.PROJECT, *(placeholders.of_source(s.name) for s in target.sources)}
        known |= {placeholders.LIBRARIES} if target.libraries else set()
        for key, texts in placeholders.texts_by_key(target):
            for name in sorted(placeholders.used_in(texts) - known):
                declared = "`libraries`" if name == placeholders.LIBRARIES else f"[{name}]"
                message = f"uses {{{name}}}, but the target has no {declared}"
                yield _problem(config, cell, f".{key}", message)


def _floors_above_torch(cells: list[Cell], config: Config) -> Iterator[Finding]:
    for cell in cells:
        floor, release = cell.target.stable_abi, cell.torch.release
        if floor and floor > Version(release.base_version):
            message = (
                f"torch {release} is older than `stable-abi`, {floor}; raise one or lower the other"
            )
            yield _problem(config, cell, ".stable-abi", message)


def _excluded_pythons(cells: list[Cell], config: Config) -> Iterator[Finding]:
    """The wheel would be compiled, and then no installer would take it."""
    excluded: dict[tuple[Path, str], set[str]] = {}
    for cell in cells:
        for project in cell.projects:
            if not admits_python(project.requires_python, cell.python):
                statement = project.declared_in, project.requires_python
                excluded.setdefault(statement, set()).add(cell.python)
    for (pyproject, required), pythons in excluded.items():
        known = (f"3.{minor}" for minor in range(9, 30))
        admitted = next((it for it in known if admits_python(required, it)), None)
        remedy = f'write python = ["{admitted}"] in {config.file.name}' if admitted else "widen it"
        message = f"{required!r} excludes Python {', '.join(sorted(pythons))}; {remedy}"
        file = os.path.relpath(pyproject, config.root)
        yield config_problem(file, "project.requires-python", message)


def _name_clashes(cells: list[Cell], config: Config) -> Iterator[Finding]:
    owners: dict[tuple[str, str | None, str], Cell] = {}
    for cell in cells:
        name = cell.distribution or cell.rename(cell.project.folder.name)
        file = canonicalize_name(name), cell.local_version, cell.platform.machine
        owner = owners.setdefault(file, cell)
        if owner.wheel_group != cell.wheel_group:
            other_way = ", or give each its own suffix"
            if owner.target.name == cell.target.name:
                can_bundle = not cell.target.stable_abi
                other_way = ", or bundle = true, which puts both in one wheel" if can_bundle else ""
            message = (
                f"{owner.wheel_group} and {cell.wheel_group} would write the same file name for "
                f"{name}; set "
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
        message = (
            f"{pin!r} excludes the torch of every target that uses this file ({', '.join(builds)})"
        )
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
