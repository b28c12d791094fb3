"""A name and requirements in `[tool.poetry]`, where Poetry reads what `[project]` does not say."""

from collections.abc import Iterator, Sequence
from typing import Any

from packaging.metadata import RawMetadata
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.system import value_at
from torchwheel.system.tomledit import Edit


def edits(
    document: dict[str, Any], built: RawMetadata, name: str, requires: Sequence[str]
) -> Iterator[Edit]:
    """`built` is what the table yields as it is. `requires` leaves out those of extras."""
    table, project = value_at(document, "tool", "poetry") or {}, document.get("project", {})
    assert isinstance(table, dict)
    if "name" in table:
        yield ("tool", "poetry", "name"), name
    if "name" in project and "dependencies" not in project.get("dynamic", ()):
        return
    wanted = [*map(Requirement, requires)]
    declared = map(Requirement, built.get("requires_dist", ()))
    differing = {it for it in declared if "extra" not in str(it.marker)} ^ {*wanted}
    names = {canonicalize_name(it.name) for it in differing}
    own = table.get("dependencies", {})
    dependencies = {key: it for key, it in own.items() if canonicalize_name(key) not in names}
    for changed in sorted(names):
        if entries := [_entry(it) for it in wanted if canonicalize_name(it.name) == changed]:
            dependencies[changed] = entries if len(entries) > 1 else entries[0]
    if names:
        yield ("tool", "poetry", "dependencies"), dependencies


def _entry(requirement: Requirement) -> dict[str, object]:
    fields = {
        "url" if requirement.url else "version": requirement.url
        or str(requirement.specifier)
        or "*",
        "extras": sorted(requirement.extras),
        "markers": str(requirement.marker or ""),
    }
    return {key: value for key, value in fields.items() if value}
