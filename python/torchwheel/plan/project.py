"""What a project's pyproject says about how it is built, and where its package lies."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.plan.config import values
from torchwheel.system import read_toml, value_at
from torchwheel.variants import plain_name
from torchwheel.variants.names import ACCELERATORS

# What PEP 517 prescribes for a project that names no backend.
_LEGACY_BACKEND = "setuptools.build_meta:__legacy__"
_LEGACY_REQUIRES = ("setuptools>=40.8.0",)
PARENTS = ("src/", "python/", "")  # of a package
_BACKENDS = {
    "scikit_build_core": "scikit-build-core",
    "setuptools": "setuptools",
    "mesonpy": "meson",
    "hatchling": "hatchling",
    "poetry": "poetry",
}
_NEVER_SHIPPED = {"benchmark", "benchmarks", "docs", "examples", "scripts", "test", "tests"}


@dataclass(frozen=True)
class Project:
    """A source folder and the pyproject that one target builds it with, if it has one."""

    folder: Path
    pyproject: Path | None = None
    name: str | None = None
    backend: str = _LEGACY_BACKEND
    build_requires: tuple[str, ...] = _LEGACY_REQUIRES
    dependencies: tuple[str, ...] = ()
    tool: dict[str, Any] = field(default_factory=dict)
    version: str | None = None
    dynamic: tuple[str, ...] = ()
    requires_python: str = ""

    @property
    def uses_scikit_build_core(self) -> bool:
        return self.backend == "scikit_build_core.build"

    @property
    def uses_cmake(self) -> bool:
        return self.uses_scikit_build_core or (self.folder / "CMakeLists.txt").is_file()

    @property
    def traits(self) -> set[str]:
        """What decides how a fix is worded: the backend, whether CMake compiles, and so on."""
        setup = self.folder / "setup.py"
        script = setup.read_text("utf-8", "replace") if setup.is_file() else ""
        # A backend of the project's own that has a setup.py beside it wraps setuptools.
        backend = _BACKENDS.get(re.split(r"[.:]", self.backend)[0], "setuptools" if script else "")
        # Many keep a CMakeLists.txt for their C++ users, which the wheel's build never reads.
        leaves_cmake_alone = backend == "meson" or (
            backend == "setuptools" and not re.search(r"(?i)cmake|skbuild", script)
        )
        holding = {
            backend: bool(backend),
            "cmake": self.uses_cmake and not leaves_cmake_alone,
            "requirements-file": value_at(self.tool, "setuptools", "dynamic", "dependencies"),
            "install-requires": backend == "setuptools"
            and (not self.name or "dependencies" in self.dynamic),
        }
        return {trait for trait, holds in holding.items() if holds}

    @property
    def wheel_packages(self) -> object:
        """Scikit-build-core's `wheel.packages`, or None if it is not set."""
        return value_at(self.tool, "scikit-build", "wheel", "packages")

    @property
    def is_static(self) -> bool:
        """Whether the pyproject names every requirement, so that the backend need not be asked."""
        own = self.tool.get("scikit-build", {})
        tool_keys = {*own.get("cmake", ()), *own.get("ninja", ())}
        may_add = {"build", "overrides"} & set(own) or {"version", "minimum-version"} & tool_keys
        return self.uses_scikit_build_core and not self.dynamic and not may_add

    @property
    def declared_in(self) -> Path:
        return self.pyproject or self.folder / "setup.py"


def admits_python(requires_python: str, python: str) -> bool:
    """Whether any patch release of "3.12" or "3.14t" meets it. What is not valid admits all."""
    try:
        specifiers = SpecifierSet(requires_python)
    except InvalidSpecifier:
        return True  # the backend has the better message
    return any(f"{python.removesuffix('t')}.{patch}" in specifiers for patch in range(50))


def is_torch(requirement: str) -> bool:
    return canonicalize_name(Requirement(requirement).name) == "torch"


def without_torch(requirements: Iterable[str]) -> list[str]:
    return [text for text in requirements if not is_torch(text)]


def with_torch(requirements: Sequence[str], pin: str) -> list[str]:
    """Put `pin` in place of the requirements on torch, keeping the extras that they ask for."""
    torch = Requirement(pin)
    for text in filter(is_torch, requirements):
        torch.extras |= Requirement(text).extras
    return [str(torch) if torch.extras else pin, *without_torch(requirements)]


def default_pyproject(folder: Path, family: str) -> Path | None:
    names = (f"pyproject_{family}.toml", "pyproject.toml")
    return next((folder / name for name in names if (folder / name).is_file()), None)


def variant_pyprojects(folder: Path) -> list[Path]:
    """Each accelerator's own pyproject, where there is one."""
    paths = (folder / f"pyproject_{kind.family}.toml" for kind in ACCELERATORS)
    return [path for path in paths if path.is_file()]


def read_project(folder: Path, pyproject: Path | None) -> Project:
    """Raises ValueError if the pyproject is not valid."""
    if pyproject is None:
        return Project(folder)
    document = read_toml(pyproject)
    system, project, tool = (_table(document, key) for key in ("build-system", "project", "tool"))
    for key in ("", ".cmake", ".ninja", ".wheel"):
        _table(document, f"tool.scikit-build{key}")
    return Project(
        folder,
        pyproject,
        name=_name(project),
        backend=str(system.get("build-backend", _LEGACY_BACKEND)),
        build_requires=values.requirements(system.get("requires", list(_LEGACY_REQUIRES))),
        dependencies=values.requirements(project.get("dependencies", [])),
        tool=tool,
        version=str(Version(values.string(project["version"]))) if "version" in project else None,
        dynamic=values.strings(project.get("dynamic", [])),
        requires_python=str(project.get("requires-python", "")),
    )


def _table(document: dict[str, Any], key: str) -> dict[str, Any]:
    table = value_at(document, *key.split("."))
    if table is None or isinstance(table, dict):
        return table or {}
    raise ValueError(f"{key} must be a table: [{key}]")


def _name(project: dict[str, Any]) -> str | None:
    if "name" not in project:
        return None
    canonicalize_name(name := values.string(project["name"]), validate=True)
    return name


def package_named(folder: Path, distribution: str) -> Path | None:
    """The package that is called as the distribution is, relative to `folder`."""
    names = (distribution, plain_name(distribution))
    spellings = [re.sub(r"[-.]", "_", name) for name in (*names, *map(str.lower, names))]
    packages = packages_in(folder)
    return next((path for name in spellings for path in packages if path.name == name), None)


def only_package(folder: Path) -> Path | None:
    """The one package that could be meant to ship; None if there are several."""
    found = shipped_packages(folder)
    return found[0] if len(found) == 1 else None


def shipped_packages(folder: Path) -> list[Path]:
    """Those that could be meant to ship."""
    return [path for path in packages_in(folder) if path.name not in _NEVER_SHIPPED]


def words_for(parent: Path, file: PurePosixPath) -> dict[str, str]:
    """The words of `phrases.toml` for a file, named as it is installed, that lies in `parent`."""
    package, *inside = file.parts
    places = {"path": parent / file, "top": parent / package, "parent": parent}
    return {"package": package, "inside": "/".join(inside)} | {k: str(v) for k, v in places.items()}


def packages_in(folder: Path) -> list[Path]:
    """Those in the usual places, relative to `folder`."""
    inits = (init for parent in PARENTS for init in sorted(folder.glob(f"{parent}*/__init__.py*")))
    return list(dict.fromkeys(init.parent.relative_to(folder) for init in inits))


def as_module(distribution: str) -> str:
    """As a wheel's file name spells it, and as a backend looks for its package."""
    return canonicalize_name(distribution).replace("-", "_")
