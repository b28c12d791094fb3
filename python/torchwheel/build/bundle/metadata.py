"""One name, version, list of requirements and tag, from those of a bundle's parts."""

import re
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from torchwheel.build.declared import is_own_torch
from torchwheel.errors import BuildError
from torchwheel.plan import Cell, with_torch
from torchwheel.wheel.built import Wheel


def version_of(wheels: Sequence[Wheel], cell: Cell) -> str:
    """What a local version says of one torch is dropped."""
    versions = [Version(wheel.version) for wheel in wheels]
    if len({version.public for version in versions}) > 1:
        raise BuildError(
            f"the builds of {wheels[0].name} have different versions",
            evidence=_by_torch(cell, [str(version) for version in versions]),
            cause="a wheel has one version, whatever the torch",
            fix="keep the version free of torch's, or build them all again with --force",
        )
    locals_ = {
        f".{version.local or ''}.".replace(f".{part.local_version}.", ".", 1).strip(".")
        for version, part in zip(versions, cell.parts, strict=True)
    }
    own = locals_.pop() if len(locals_) == 1 else ""
    local = ".".join(filter(None, (cell.local_version, own)))
    return f"{versions[0].public}+{local}" if local else versions[0].public


def requirements_of(lists: Sequence[Sequence[str]], on_torch: str, cell: Cell) -> list[str]:
    """`lists` has those of each part."""
    others = [[it for it in requires if not is_own_torch(it)] for requires in lists]
    sets = [set(map(Requirement, requires)) for requires in others]
    if differing := set.union(*sets) - set.intersection(*sets):
        own = [", ".join(sorted(map(str, differing & each))) or "(none)" for each in sets]
        raise BuildError(
            f"the builds differ in what they require of {min(it.name for it in differing)}",
            evidence=_by_torch(cell, own),
            cause="no marker can make a requirement depend on the installed torch",
            fix="require a range that suits every release, or use an index in place of a bundle",
        )
    return [with_torch([*filter(is_own_torch, lists[-1])], on_torch)[0], *others[-1]]


def tags_of(files: Sequence[Path], cell: Cell) -> set[Tag]:
    """They promise no more than every part does."""
    every = [parse_wheel_filename(file.name)[3] for file in files]
    pythons = {frozenset((tag.interpreter, tag.abi) for tag in tags) for tags in every}
    if len(pythons) > 1 or not cell.is_bundled_alike:
        pythons = {frozenset({(cell.python_tag.removesuffix("t"), cell.python_tag)})}
    newest = max(every, key=lambda tags: min(map(_glibc, tags)))
    return {Tag(*python, tag.platform) for python in pythons.pop() for tag in newest}


def _glibc(tag: Tag) -> int:
    """A tag of the old spelling stands beside one of the new, and a plain one promises nothing."""
    found = re.match(r"manylinux_2_(\d+)", tag.platform)
    return int(found[1]) if found else 1000


def _by_torch(cell: Cell, texts: Sequence[str]) -> str:
    return "\n".join(
        f"torch {it.torch}: {text}" for it, text in zip(cell.parts, texts, strict=True)
    )
