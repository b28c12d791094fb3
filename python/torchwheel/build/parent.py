"""How a pure-Python parent package is tied to the extension that is built with it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchwheel.errors import BuildError
from torchwheel.plan.cells import Cell
from torchwheel.plan.project import is_torch
from torchwheel.variants.names import plain_name
from torchwheel.wheel.distribution import Wheel


def cell_of_parent(cell: Cell) -> Cell:
    """The cell that builds the parent: its project, with none of the extension's build settings."""
    assert cell.parent
    target = replace(cell.target, config_settings={})
    return replace(cell, target=target, project=cell.parent, parent=None)


def is_extension(requirement: str, cell: Cell, built_name: str | None = None) -> bool:
    """Whether a requirement names the extension, under any variant's name."""
    names = filter(None, (cell.project.name, cell.distribution, built_name))
    wanted = plain_name(canonicalize_name(Requirement(requirement).name))
    return any(wanted == plain_name(canonicalize_name(name)) for name in names)


def disagreement(cell: Cell, root: Path, evidence: str) -> BuildError:
    assert cell.parent
    files = [os.path.relpath(project.declared_in, root) for project in (cell.parent, cell.project)]
    return BuildError(
        f"{files[0]} and {files[1]} cannot agree for torch {cell.torch}",
        evidence=evidence,
        fix="correct the requirement, or give the target a parent pyproject of its own",
    )


def own_torch_limits(cell: Cell, root: Path, built: Sequence[str]) -> SpecifierSet:
    """What the parent asks of torch. An exact pin follows the cell; a range must admit it."""
    assert cell.parent
    # Staging has rewritten a requirement that the pyproject declares.
    declared = filter(is_torch, cell.parent.dependencies or built)
    limits = SpecifierSet(
        ",".join(str(Requirement(t).specifier) for t in filter(cell.applies, declared))
    )
    if any(limit.operator in {"==", "==="} for limit in limits):
        return Requirement(cell.exact_torch).specifier
    if not limits.contains(cell.torch.release, prereleases=True):
        raise disagreement(cell, root, f"the parent requires torch{limits}")
    return limits


def torch_requirement(cell: Cell, limits: SpecifierSet, extension: Wheel) -> str:
    """The torch releases that both packages admit."""
    if cell.exact_torch in extension.requires or f"torch{limits}" == cell.exact_torch:
        return cell.exact_torch
    return f"torch{limits & Requirement(cell.torch_requirement).specifier}"


def check_pin(pin: str, cell: Cell, root: Path, version: str) -> None:
    if not Requirement(pin).specifier.contains(version, prereleases=True):
        raise disagreement(cell, root, f"the parent requires {pin}, but the extension is {version}")


def with_extension(requires: Sequence[str], cell: Cell, root: Path, extension: Wheel) -> list[str]:
    """Require exactly the extension that the parent was tested with."""
    rewritten, is_required = [], False
    for text in requires:
        if not is_extension(text, cell, extension.name):
            rewritten.append(text)
            continue
        check_pin(text, cell, root, extension.version)
        requirement = Requirement(text)
        requirement.name, requirement.url = extension.name, None
        requirement.specifier = SpecifierSet(f"=={extension.version}")
        rewritten.append(str(requirement))
        is_required = True
    return rewritten if is_required else [*rewritten, f"{extension.name}=={extension.version}"]
