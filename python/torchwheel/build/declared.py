"""What a project says of its own wheel. The backend sees a staged pyproject, which says more."""

from dataclasses import replace
from typing import Any

from torchwheel.plan import Project, is_torch
from torchwheel.system import read_toml, value_at
from torchwheel.wheel.built import Wheel


def listed_dependencies(document: dict[str, Any]) -> list[str] | None:
    """Those in a pyproject's `[project]`. None if the backend takes them from elsewhere."""
    table = document.get("project", {})
    if "name" not in table or "dependencies" in table.get("dynamic", ()):
        return None
    listed = [*table.get("dependencies", ())]
    return listed if listed or not value_at(document, "tool", "poetry", "dependencies") else None


def is_own_torch(requirement: str) -> bool:
    """Whether it is the wheel's requirement on torch, and not an extra's."""
    return is_torch(requirement) and "extra" not in requirement.partition(";")[2]


def as_declared(built: Wheel, project: Project) -> Wheel:
    """With the name and the requirement on torch that staging has hidden from the backend."""
    built = replace(built, name=project.name or built.name)
    listed = listed_dependencies(read_toml(project.pyproject)) if project.pyproject else None
    if listed is None:
        return built
    others = (text for text in built.requires if not is_own_torch(text))
    return replace(built, requires=(*filter(is_torch, listed), *others))
