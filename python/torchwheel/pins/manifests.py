"""What has to hold within and between the pyprojects, besides their pins."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torchwheel.findings import Finding
from torchwheel.pins import tomlkeys
from torchwheel.pins.inventory import Inventory, Member, PinFile
from torchwheel.plan.project import Project, is_torch, variant_pyprojects
from torchwheel.variants.names import plain_name

_BUILD_REQUIRES = ("build-system", "requires")


@dataclass(frozen=True)
class _Manifest:
    pin_file: PinFile
    table: dict[str, Any]

    @classmethod
    def of(cls, inventory: Inventory, path: Path | None) -> Self | None:
        """None if there is no such file, or it is exempt."""
        pin_file = path and inventory.pin_files.get(path.resolve())
        return (
            cls(pin_file, tomllib.loads(pin_file.layout.document.text, parse_float=str))
            if pin_file
            else None
        )

    @property
    def name(self) -> str:
        return self.pin_file.layout.document.name

    @property
    def version(self) -> Version | None:
        try:
            return Version(str(self.get("project", "version")))
        except InvalidVersion:  # dynamic, or for the backend to refuse
            return None

    def get(self, *key: str) -> object:
        value: object = self.table
        for name in key:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def remark(self, key: tomlkeys.Key, value: str, message: str) -> list[Finding]:
        """At the line where `key` has `value`, else at its table; none if that line is exempt."""
        document = self.pin_file.layout.document
        word = re.match(r"[\w.+-]*", value)  # the rest may be spelled with escapes
        spans = tomlkeys.find(document.text, key, word[0]) if word and word[0] else []
        whole = [span for span in spans if document.text.startswith(value, span[0])]
        place = document.place(next(iter(whole or spans), (0, 0))[0])
        return [] if place.line - 1 in self.pin_file.exempt else [place.finding(message)]


def check_manifests(inventory: Inventory) -> tuple[list[Finding], list[Finding]]:
    """The problems, and what could not be judged."""
    problems: list[Finding] = []
    unjudged: list[Finding] = []
    for member in inventory.members:
        extension = _Manifest.of(inventory, member.project.pyproject)
        parent = _Manifest.of(inventory, member.parent.pyproject if member.parent else None)
        if extension and not member.target.stable_abi:
            problems += _build_requirement(extension, member.project)
        for manifest, project in ((extension, member.project), (parent, member.parent)):
            if manifest and project:
                problems += _lost_package(manifest, project)
        if extension and parent:
            found = _parents_pin(parent, extension, member)
            (problems if extension.version else unjudged).extend(found)
    problems += _versions_that_differ(inventory)
    return problems, unjudged


def _build_requirement(manifest: _Manifest, project: Project) -> Iterator[Finding]:
    """The tool pins its own builds, but `pip install` of the sdist takes the newest torch."""
    why = "a classic-ABI extension works only with the torch that it was compiled against"
    on_torch = list(filter(is_torch, project.build_requires))
    if not on_torch:
        message = f"the build requirements lack torch; add torch==RELEASE, since {why}"
        yield from manifest.remark(_BUILD_REQUIRES, "".join(project.build_requires[:1]), message)
    for text in on_torch:
        requirement = Requirement(text)
        clauses = map(str, requirement.specifier)
        if not requirement.url and not any(re.fullmatch(r"==[^*]+", c) for c in clauses):
            message = f"the build requirement {text} is loose; pin it with ==, since {why}"
            yield from manifest.remark(_BUILD_REQUIRES, text, message)


def _lost_package(manifest: _Manifest, project: Project) -> Iterator[Finding]:
    """scikit-build-core looks for the package by the distribution's name, and fails silently."""
    name = project.name
    if not name or not project.uses_scikit_build_core:
        return
    if manifest.get("tool", "scikit-build", "wheel", "packages") is not None:
        return
    folders = [project.folder / parent for parent in ("src", "python", "")]
    packages = [
        init.parent
        for folder in folders
        for init in sorted(folder.glob("*/__init__.py*"))
        if _as_module(name).startswith(init.parent.name.lower())
    ]
    is_found = any(package.name.lower() == _as_module(name) for package in packages)
    if not is_found and (packages or name != plain_name(name)):
        package = packages[0].relative_to(project.folder) if packages else "PATH/TO/PACKAGE"
        message = (
            f"no package is named like {name}, so its wheel would have no Python files; "
            f'set wheel.packages = ["{package}"] in [tool.scikit-build]'
        )
        yield from manifest.remark(("project", "name"), name, message)


def _as_module(distribution: str) -> str:
    return canonicalize_name(distribution).replace("-", "_")


def _parents_pin(parent: _Manifest, extension: _Manifest, member: Member) -> Iterator[Finding]:
    suffix, version = member.target.suffix or "", extension.version

    def plain(name: str) -> str:
        return canonicalize_name(plain_name(name).removesuffix(suffix))

    for key, text, requirement in _requirements(parent):
        if plain(requirement.name) != plain(member.project.name or "") or not requirement.specifier:
            continue
        public = [str(clause).partition("+")[0] for clause in requirement.specifier]
        if version is None:
            yield from parent.remark(key, text, f"{text}: {extension.name} has no static version")
        elif not Requirement(f"x{','.join(public)}").specifier.contains(version, prereleases=True):
            yield from parent.remark(
                key, text, f"{text}, but {extension.name} has version {version}"
            )


def _requirements(manifest: _Manifest) -> Iterator[tuple[tomlkeys.Key, str, Requirement]]:
    extras = manifest.get("project", "optional-dependencies")
    keys: list[tomlkeys.Key] = [("project", "dependencies")]
    if isinstance(extras, dict):
        keys += [("project", "optional-dependencies", name) for name in extras]
    for key in keys:
        texts = manifest.get(*key)
        for text in map(str, texts if isinstance(texts, list) else []):
            try:
                yield key, text, Requirement(text)
            except InvalidRequirement:  # for the backend to refuse
                continue


def _versions_that_differ(inventory: Inventory) -> Iterator[Finding]:
    """The variants of one project are released together, under one version."""
    siblings: dict[Path, dict[Path | None, None]] = {}
    for member in inventory.members:
        for project in filter(None, (member.project, member.parent)):
            pyprojects = [project.pyproject, *variant_pyprojects(project.folder)]
            siblings.setdefault(project.folder, {}).update(dict.fromkeys(pyprojects))
    for paths in siblings.values():
        manifests = [m for path in paths if (m := _Manifest.of(inventory, path)) and m.version]
        for other in manifests[1:]:
            if other.version != (first := manifests[0]).version:
                written = str(other.get("project", "version"))
                message = f"version {written}, but {first.name} has {first.version}"
                yield from other.remark(("project", "version"), written, message)
