"""How a pure-Python parent package is tied to the extension that is built with it."""

import os
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import ConflictError
from torchwheel.install import Installer, Venv
from torchwheel.plan import Cell, is_torch, without_torch
from torchwheel.wheel.built import Wheel


def check_agreement(built: Wheel, installer: Installer, venv: Venv, root: Path) -> None:
    """Install what the two packages require, to learn before the compile whether that can be."""
    cell = installer.cell
    _own_torch_limits(cell, root, built.requires)
    if cell.project.version:
        for pin in filter(cell.is_extension, built.requires):
            _check_pin(pin, cell, root, cell.project.version)
    if cell.project.name is None:
        return  # which requirement is the extension itself, only its setup.py can tell
    declared = without_torch(
        [*cell.project.dependencies, *cell.target.add_dependencies, *built.requires]
    )
    try:
        venv.sync(installer.at_run_time(declared))
    except ConflictError as error:
        raise _disagreement(cell, root, error.evidence) from None


def _disagreement(cell: Cell, root: Path, evidence: str) -> BuildError:
    assert cell.parent
    files = [os.path.relpath(project.declared_in, root) for project in (cell.parent, cell.project)]
    return BuildError(
        f"{files[0]} and {files[1]} have conflicting requirements for torch {cell.torch}",
        evidence=evidence,
        fix="correct the requirement, or give the target its own pyproject for the parent package",
    )


def _own_torch_limits(cell: Cell, root: Path, built: Sequence[str]) -> SpecifierSet:
    """What the parent asks of torch. An exact pin follows the cell; a range must admit it."""
    assert cell.parent
    # Staging may have rewritten a requirement that the pyproject declares.
    declared = filter(is_torch, cell.parent.dependencies or built)
    limits = SpecifierSet(
        ",".join(str(Requirement(t).specifier) for t in filter(cell.applies, declared))
    )
    if any(limit.operator in {"==", "==="} for limit in limits):
        return Requirement(cell.exact_torch).specifier
    if not limits.contains(cell.torch.release, prereleases=True):
        raise _disagreement(cell, root, f"the parent package requires torch{limits}")
    return limits


def torch_requirement(built: Wheel, cell: Cell, root: Path, extension: Wheel) -> str:
    """The torch releases that both packages admit."""
    limits = _own_torch_limits(cell, root, built.requires)
    if cell.exact_torch in extension.requires or f"torch{limits}" == cell.exact_torch:
        return cell.exact_torch
    return f"torch{limits & Requirement(cell.torch_requirement).specifier}"


def _check_pin(pin: str, cell: Cell, root: Path, version: str) -> None:
    if not Requirement(pin).specifier.contains(version, prereleases=True):
        raise _disagreement(
            cell, root, f"the parent package requires {pin}, but the extension is {version}"
        )


def with_extension(requires: Sequence[str], cell: Cell, root: Path, extension: Wheel) -> list[str]:
    """Require exactly the extension that the parent was tested with."""
    rewritten, is_required = [], False
    for text in requires:
        if not cell.is_extension(text, extension.name):
            rewritten.append(text)
            continue
        _check_pin(text, cell, root, extension.version)
        requirement = Requirement(text)
        requirement.name, requirement.url = extension.name, None
        requirement.specifier = SpecifierSet(f"=={extension.version}")
        rewritten.append(str(requirement))
        is_required = True
    return rewritten if is_required else [*rewritten, f"{extension.name}=={extension.version}"]
