"""Give an unpacked wheel the cell's name, version and torch requirement, whatever built it."""

from collections.abc import Container, Sequence
from pathlib import Path

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.build.declared import is_own_torch
from torchwheel.plan import Cell, is_torch, with_torch
from torchwheel.plan.project import as_module
from torchwheel.wheel.built import with_identity


def rewrite_metadata(
    tree: Path, cell: Cell, torch_requirement: str | None, requires: Sequence[str] | None = None
) -> tuple[Path, str, str]:
    """Returns the `.dist-info` folder, and the name and version that it now has.

    `requires`, if given, replaces the wheel's own requirements, and `torch_requirement` then
    replaces those on torch.
    """
    (dist_info,) = tree.glob("*.dist-info")
    metadata = dist_info / "METADATA"
    original = metadata.read_text(encoding="utf-8")
    built, _ = parse_email(original)
    built_name = built["name"]
    name, version = cell.rename(built_name), _version(Version(built["version"]), cell)
    own_names = {canonicalize_name(n) for n in (built_name, cell.project.name or built_name)}
    requires = built.get("requires_dist", []) if requires is None else requires
    requires = [_follow_rename(text, own_names, name) for text in requires]
    present = set(map(Requirement, requires))
    requires += [text for text in cell.target.add_dependencies if Requirement(text) not in present]
    if torch_requirement:
        for_extras = [text for text in requires if is_torch(text) and not is_own_torch(text)]
        others = [text for text in requires if text not in for_extras]
        requires = [*with_torch(others, torch_requirement), *for_extras]

    metadata.write_text(with_identity(original, name, version, requires), "utf-8")

    stem = f"{as_module(name)}-{version}"
    for data in tree.glob("*.data"):
        data.rename(tree / f"{stem}.data")
    return dist_info.rename(tree / f"{stem}.dist-info"), name, version


def _version(built: Version, cell: Cell) -> str:
    """In the local version, the cell's label comes first, and then what the project's own adds."""
    if not cell.local_version:
        return str(built)
    own, target = f".{built.local or ''}.", cell.target
    for said in (target.name, target.variant.name, f"torch{cell.torch.release}"):
        own = own.replace(f".{Version(f'0+{said}').local}.", ".")
    local = f"{cell.local_version}{own}".rstrip(".")
    return str(Version(f"{built.public}+{local}"))


def _follow_rename(text: str, own_names: Container[str], name: str) -> str:
    """An extra such as `all = ["pkg[a,b]"]` must not install the other variant over this one."""
    requirement = Requirement(text)
    if canonicalize_name(requirement.name) not in own_names:
        return text
    requirement.name = name
    return str(requirement)
