"""Give an unpacked wheel the cell's name, version and torch requirement, whatever built it."""

import re
from collections.abc import Container, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.plan import Cell
from torchwheel.project import is_torch, with_torch


def rewrite_metadata(
    tree: Path, cell: Cell, torch_requirement: str, requires: Sequence[str] = ()
) -> tuple[Path, str, str]:
    """Returns the `.dist-info` folder, and the name and version that it now has.

    `requires`, if given, replaces the wheel's own requirements.
    """
    (dist_info,) = tree.glob("*.dist-info")
    metadata = dist_info / "METADATA"
    head, _, description = metadata.read_text(encoding="utf-8").partition("\n\n")
    fields = re.split(r"\n(?![ \t])", head.rstrip("\n"))  # an indented line continues a field

    def values(key: str) -> list[str]:
        return [field.partition(":")[2].strip() for field in fields if _is_named(field, key)]

    built_name = values("Name")[0]
    name, version = cell.rename(built_name), _version(Version(values("Version")[0]), cell)
    own_names = {canonicalize_name(n) for n in (built_name, cell.project.name or built_name)}
    requires = [
        _follow_rename(text, own_names, name) for text in requires or values("Requires-Dist")
    ]
    for_extras = [text for text in requires if is_torch(text) and "extra" in text.partition(";")[2]]
    requires = with_torch([t for t in requires if t not in for_extras], torch_requirement)

    replaced = ("Metadata-Version", "Name", "Version", "Requires-Dist")
    lines = [
        f"Metadata-Version: {values('Metadata-Version')[0]}",
        f"Name: {name}",
        f"Version: {version}",
        *(field for field in fields if not _is_named(field, *replaced)),
        *(f"Requires-Dist: {text}" for text in (*requires, *for_extras)),
    ]
    metadata.write_text("\n".join(lines) + f"\n\n{description}", encoding="utf-8")

    stem = f"{canonicalize_name(name).replace('-', '_')}-{version}"
    for data in tree.glob("*.data"):
        data.rename(tree / f"{stem}.data")
    return dist_info.rename(tree / f"{stem}.dist-info"), name, version


def _is_named(field: str, *keys: str) -> bool:
    return field.partition(":")[0].lower() in map(str.lower, keys)


def _version(built: Version, cell: Cell) -> str:
    """The cell's label comes first in the local version, and the project's own is kept after it."""
    if not cell.local_version:
        return str(built)
    return str(
        Version(f"{built.public}+{'.'.join(filter(None, (cell.local_version, built.local)))}")
    )


def _follow_rename(text: str, own_names: Container[str], name: str) -> str:
    """An extra such as `all = ["pkg[a,b]"]` must not install the other variant over this one."""
    requirement = Requirement(text)
    if canonicalize_name(requirement.name) not in own_names:
        return text
    requirement.name = name
    return str(requirement)
