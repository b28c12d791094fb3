"""Write a wheel's name, version and requirements into the sources of its sdist."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.build.stages.sdist import poetry
from torchwheel.plan import Cell, is_torch, package_named, with_torch
from torchwheel.plan.project import as_module
from torchwheel.system import storage
from torchwheel.system.tomledit import Edit, edited
from torchwheel.variants import plain_name
from torchwheel.wheel.built import Wheel, with_identity

_USES_TORCH = re.compile(rb"(?i)(import|from|find_package|find_spec).*\btorch\b")
# Once there is a [project], setuptools takes from setup.py only what is declared dynamic there.
_FROM_SETUP_PY = ("entry-points", "gui-scripts", "optional-dependencies", "scripts", "urls")
# These it refuses as dynamic unless setup.py gives them, which these fields of PKG-INFO show.
_IF_GIVEN = {
    "authors": {"author", "author_email"},
    "classifiers": {"classifiers"},
    "description": {"summary"},
    "keywords": {"keywords"},
    "license": {"license", "license_expression"},
    "maintainers": {"maintainer", "maintainer_email"},
    "readme": {"description"},
    "requires-python": {"requires_python"},
}


@dataclass(frozen=True)
class Identity:
    """An sdist serves every variant of its name, so nothing here has a local version."""

    name: str
    version: str
    requires: tuple[str, ...]
    is_compiled: bool

    @classmethod
    def of(cls, wheel: Wheel) -> Self:
        version = Version(wheel.version)
        # The cell's label, which a parent's pin on its extension carries too.
        # A bundle's names no torch, and what follows it is the project's own.
        words = (version.local or "").split(".")
        label = ".".join(words[: 2 if ".torch" in str(version) else 1])
        requires = tuple(_unlabelled(text, label) for text in wheel.requires)
        return cls(wheel.name, version.public, requires, bool(wheel.libraries))

    @property
    def stem(self) -> str:
        return f"{as_module(self.name)}-{self.version}"

    @property
    def dependencies(self) -> list[str]:
        return [text for text in self.requires if "extra" not in str(Requirement(text).marker)]

    def follows(self, cell: Cell) -> bool:
        """Whether it requires the cell's torch or floor, and has not kept a requirement instead."""
        ours = {
            *Requirement(cell.exact_torch).specifier,
            *Requirement(cell.torch_requirement).specifier,
        }
        own = map(Requirement, filter(is_torch, self.dependencies))
        return any(not ours.isdisjoint(it.specifier) for it in own)


def rewrite(tree: Path, cell: Cell, identity: Identity) -> None:
    pkg_info = (tree / "PKG-INFO").read_text(encoding="utf-8")
    built, _ = parse_email(pkg_info)
    text = storage.read_stamp(tree / "pyproject.toml") or ""
    document = tomllib.loads(text)
    edits = [*_build_system(tree, cell, identity), *_project(cell, document, built, identity)]
    if cell.project.backend.startswith("poetry."):
        edits += poetry.edits(document, built, identity.name, identity.dependencies)
    if canonicalize_name(built["name"]) != canonicalize_name(identity.name):
        edits += _package(tree, cell, built["name"])
    storage.write_atomically(tree / "pyproject.toml", edited(text, edits))

    pkg_info = with_identity(pkg_info, identity.name, identity.version, identity.requires)
    storage.write_atomically(tree / "PKG-INFO", pkg_info)
    # Setuptools looks here, by name, for the files that version control once listed.
    for egg_info in list(tree.rglob(f"{_escaped(built['name'])}.egg-info")):
        storage.write_atomically(egg_info / "PKG-INFO", pkg_info)
        egg_info.rename(egg_info.with_name(f"{_escaped(identity.name)}.egg-info"))


def _build_system(tree: Path, cell: Cell, identity: Identity) -> Iterator[Edit]:
    """Pip builds in a venv that holds only this, where a cell's also has torch and companions."""
    project = cell.project
    companions = cell.target.companions if identity.is_compiled else ()
    requires = [*dict.fromkeys([*project.build_requires, *cell.target.build_requires, *companions])]
    if not identity.follows(cell):
        # Any torch will do, but a build script may import it without saying so.
        if identity.is_compiled and not any(map(is_torch, requires)) and _may_use_torch(tree):
            requires.append("torch")
    elif identity.is_compiled or any(map(is_torch, requires)):
        requires = with_torch(requires, cell.exact_torch)
    yield ("build-system", "requires"), requires
    yield ("build-system", "build-backend"), project.backend


def _may_use_torch(tree: Path) -> bool:
    patterns = ("*.py", "CMakeLists.txt", "*.cmake", "meson.build")
    scripts = (path for pattern in patterns for path in tree.rglob(pattern) if path.is_file())
    return any(_USES_TORCH.search(path.read_bytes()) for path in scripts)


def _project(
    cell: Cell, document: dict[str, Any], built: RawMetadata, identity: Identity
) -> Iterator[Edit]:
    is_setuptools = cell.project.backend.startswith("setuptools.")
    if "name" in document.get("project", {}):
        dynamic = [*document["project"].get("dynamic", [])]
    elif is_setuptools:
        dynamic = [*_FROM_SETUP_PY, *(key for key, shown in _IF_GIVEN.items() if shown & {*built})]
    else:
        return
    # Setuptools lets [project] overrule what is computed. Other backends refuse to have both.
    overruled = {"dependencies"} if is_setuptools else set()
    if is_setuptools and Version(built["version"]).local:
        overruled.add("version")
    computed = sorted(set(dynamic) - overruled)
    for key in ("name", "version", "dependencies"):
        if key not in computed:
            yield ("project", key), getattr(identity, key)
    if dynamic:
        yield ("project", "dynamic"), computed
    for extra, texts in document.get("project", {}).get("optional-dependencies", {}).items():
        yield ("project", "optional-dependencies", extra), [_renamed(t, identity) for t in texts]


def _package(tree: Path, cell: Cell, old_name: str) -> Iterator[Edit]:
    """These backends find the package by the distribution's name, unless they are told of it."""
    if not (package := package_named(tree, old_name)):
        return
    tool, backend = cell.project.tool, re.split(r"[.:]", cell.project.backend)[0]
    if backend == "hatchling":
        build = tool.get("hatch", {}).get("build", {})
        keys = {*build, *build.get("targets", {}).get("wheel", {})}
        if keys.isdisjoint({"packages", "include", "only-include"}):
            yield ("tool", "hatch", "build", "targets", "wheel", "packages"), [str(package)]
    elif backend == "poetry" and "packages" not in tool.get("poetry", {}):
        inside = {"from": str(package.parent)} if package.parent.parts else {}
        yield ("tool", "poetry", "packages"), [{"include": package.name, **inside}]
    elif backend == "flit_core" and "module" not in tool.get("flit", {}):
        yield ("tool", "flit", "module", "name"), package.name
    elif backend == "uv_build" and "module-name" not in tool.get("uv", {}).get("build-backend", {}):
        yield ("tool", "uv", "build-backend", "module-name"), package.name


def _unlabelled(text: str, label: str) -> str:
    requirement = Requirement(text)
    if not label or f"+{label}" not in str(requirement.specifier):
        return text
    requirement.specifier = SpecifierSet(re.sub(r"\+[\w.]+", "", str(requirement.specifier)))
    return str(requirement)


def _renamed(text: str, identity: Identity) -> str:
    """An extra must not bring another variant of this distribution, or of its extension."""
    requirement = Requirement(text)
    names = {canonicalize_name(Requirement(other).name) for other in identity.requires}
    wanted = canonicalize_name(requirement.name)
    variants = sorted(name for name in names if plain_name(name) == plain_name(wanted))
    if wanted in names or not variants:
        return text
    requirement.name = variants[0]
    return str(requirement)


def _escaped(name: str) -> str:
    return name.replace("-", "_")
