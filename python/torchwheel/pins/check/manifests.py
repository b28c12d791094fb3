"""What has to hold within and between the pyprojects, besides their pins."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torchwheel.findings import Finding
from torchwheel.pins.reading import tomlkeys
from torchwheel.pins.reading.inventory import Inventory, PinFile
from torchwheel.plan import Cell, Project, is_torch
from torchwheel.plan.project import as_module, packages_in, variant_pyprojects
from torchwheel.system import read_toml, value_at
from torchwheel.variants import CPU, plain_name

_BUILD_REQUIRES = ("build-system", "requires")


@dataclass(frozen=True)
class _Manifest:
    pin_file: PinFile
    table: dict[str, Any]

    @classmethod
    def of(cls, inventory: Inventory, path: Path | None) -> Self | None:
        """None if there is no such file, or it is exempt."""
        pin_file = path and inventory.pin_files.get(path.resolve())
        return cls(pin_file, read_toml(pin_file.layout.document.path)) if pin_file else None

    @property
    def name(self) -> str:
        return self.pin_file.layout.document.name

    @property
    def version(self) -> Version | None:
        try:
            return Version(str(value_at(self.table, "project", "version")))
        except InvalidVersion:  # dynamic, or for the backend to refuse
            return None

    def remark(self, key: tomlkeys.Key, value: str, message: str) -> list[Finding]:
        """At the line where `key` has `value`, else at its table; none if that line is exempt."""
        document = self.pin_file.layout.document
        word = re.match(r"[\w.+-]*", value)  # the rest may be spelled with escapes
        spans = tomlkeys.find(document.text, key, word[0]) if word and word[0] else []
        whole = [span for span in spans if document.text.startswith(value, span[0])]
        start, _ = next(iter(whole or spans), (0, 0))
        is_exempt = document.row_at(start) in self.pin_file.exempt
        return [] if is_exempt else [document.finding(start, message)]


def check_manifests(inventory: Inventory) -> tuple[list[Finding], list[Finding]]:
    """The problems, and what could not be judged."""
    problems: list[Finding] = []
    unjudged: list[Finding] = []
    for cell in inventory.cells:
        extension = _Manifest.of(inventory, cell.project.pyproject)
        parent = _Manifest.of(inventory, cell.parent.pyproject if cell.parent else None)
        if extension and not cell.target.stable_abi:
            problems += _build_requirement(extension, cell)
        for manifest, project in ((extension, cell.project), (parent, cell.parent)):
            if manifest and project:
                problems += _lost_package(manifest, project)
        if extension and parent:
            found = _parents_pin(parent, extension, cell)
            (problems if extension.version else unjudged).extend(found)
    problems += _versions_that_differ(inventory)
    return problems, unjudged


def _build_requirement(manifest: _Manifest, cell: Cell) -> Iterator[Finding]:
    """The tool pins its own builds, but `pip install` of the sdist takes the newest torch."""
    why = "a classic-ABI extension works only with the torch that it was compiled against"
    project = cell.project
    # A bundle's own requirement ends at one of its releases, so pip takes that one.
    caps = {f"<={release}" for release in cell.target.torch if cell.target.bundle}
    on_torch = list(filter(is_torch, project.build_requires))
    if not on_torch:
        message = f"the build requirements lack torch; add torch==RELEASE, since {why}"
        yield from manifest.remark(_BUILD_REQUIRES, "".join(project.build_requires[:1]), message)
    for text in on_torch:
        requirement = Requirement(text)
        clauses = map(str, requirement.specifier)
        is_tight = any(re.fullmatch(r"==[^*]+", it) or it in caps for it in clauses)
        if not requirement.url and not is_tight:
            message = f"the build requirement {text} is loose; pin it with ==, since {why}"
            yield from manifest.remark(_BUILD_REQUIRES, text, message)


def _lost_package(manifest: _Manifest, project: Project) -> Iterator[Finding]:
    """scikit-build-core looks for the package by the distribution's name, and fails silently."""
    name = project.name
    if not name or not project.uses_scikit_build_core or project.wheel_packages is not None:
        return
    module = as_module(name)
    packages = [p for p in packages_in(project.folder) if module.startswith(p.name.lower())]
    is_found = any(package.name.lower() == module for package in packages)
    if not is_found and (packages or name != plain_name(name, CPU)):
        package = packages[0] if packages else "PATH/TO/PACKAGE"
        message = (
            f"no package is named like {name}, so its wheel would have no Python files; "
            f'set wheel.packages = ["{package}"] in [tool.scikit-build]'
        )
        yield from manifest.remark(("project", "name"), name, message)


def _parents_pin(parent: _Manifest, extension: _Manifest, cell: Cell) -> Iterator[Finding]:
    suffix, version = cell.target.suffix or "", extension.version

    def plain(name: str) -> str:
        return canonicalize_name(plain_name(name).removesuffix(suffix))

    for key, text, requirement in _requirements(parent):
        if plain(requirement.name) != plain(cell.project.name or "") or not requirement.specifier:
            continue
        public = [str(clause).partition("+")[0] for clause in requirement.specifier]
        if version is None:
            yield from parent.remark(key, text, f"{text}: {extension.name} has no static version")
        elif not Requirement(f"x{','.join(public)}").specifier.contains(version, prereleases=True):
            message = f"{text}, but {extension.name} has version {version}"
            yield from parent.remark(key, text, message)


def _requirements(manifest: _Manifest) -> Iterator[tuple[tomlkeys.Key, str, Requirement]]:
    extras = value_at(manifest.table, "project", "optional-dependencies")
    keys: list[tomlkeys.Key] = [("project", "dependencies")]
    if isinstance(extras, dict):
        keys += [("project", "optional-dependencies", name) for name in extras]
    for key in keys:
        texts = value_at(manifest.table, *key)
        for text in map(str, texts if isinstance(texts, list) else []):
            with contextlib.suppress(InvalidRequirement):  # for the backend to refuse
                yield key, text, Requirement(text)


def _versions_that_differ(inventory: Inventory) -> Iterator[Finding]:
    """The variants of one project are released together, under one version."""
    siblings: dict[Path, dict[Path | None, None]] = {}
    for cell in inventory.cells:
        for project in cell.projects:
            pyprojects = [project.pyproject, *variant_pyprojects(project.folder)]
            siblings.setdefault(project.folder, {}).update(dict.fromkeys(pyprojects))
    for paths in siblings.values():
        manifests = [m for path in paths if (m := _Manifest.of(inventory, path)) and m.version]
        for other in manifests[1:]:
            first = manifests[0]
            if other.version != first.version:
                written = str(value_at(other.table, "project", "version"))
                message = f"version {written}, but {first.name} has {first.version}"
                yield from other.remark(("project", "version"), written, message)
