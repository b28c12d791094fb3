"""Which modules a wheel offers for import."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from torchwheel.audit.python.package import is_aside
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import known
from torchwheel.plan import Project, package_named
from torchwheel.variants import same_project
from torchwheel.wheel.alternatives import groups_of
from torchwheel.wheel.built import Wheel

# Where CMake and auditwheel put libraries that are never imported.
_LIBRARY_FOLDERS = (PurePosixPath("lib"), PurePosixPath("lib64"))


def import_roots(wheel: Wheel) -> list[str]:
    """The names that a user imports, if any. Raises if a library has lost its package."""
    packages = _packages(wheel)
    for library in own_libraries(wheel):
        folder = library.parent
        if folder.parts and not any(map(folder.is_relative_to, [*packages, *_LIBRARY_FOLDERS])):
            raise _namespace_error(wheel, library)
    roots = [*_python_roots(wheel), *bare_modules(wheel)]
    if not roots and all(library.parent.parts for library in wheel.libraries):
        raise _namespace_error(wheel, wheel.libraries[0])
    return roots


def bare_modules(wheel: Wheel) -> list[str]:
    """The compiled modules that users import themselves, with no Python file around them."""
    extensions = wheel.top_level_extensions
    if not (extensions and _python_roots(wheel)):
        return [*extensions.values()]
    # One that is private, that the wheel's Python names, or that it has to pick, is its to import.
    picked = {path for group in groups_of(extensions) for path in group}
    sources = [text for path, text in wheel.sources.items() if not is_aside(str(path))]
    return [
        module
        for path, module in extensions.items()
        if not (module.startswith("_") or path in picked)
        if not any(module.encode() in source for source in sources)
    ]


def refuse_lost_package(wheel: Wheel, project: Project) -> None:
    """Libraries alone make a sound wheel, unless the project's package was meant to be there."""
    package = None if _python_roots(wheel) else package_named(project.folder, wheel.name)
    if not package or package.name in bare_modules(wheel):
        return
    if (project.folder / package / "__init__.py").is_file():  # and not only stubs
        raise _namespace_error(wheel, wheel.libraries[0])


def submodules(wheel: Wheel, root: str) -> list[str]:
    """Python files only: compiled modules can be alternatives that must not meet in a process."""
    names = (_module_name(file) for file in wheel.files if file.suffix == ".py")
    inside = {name for name in names if name and name.startswith(f"{root}.")}
    inside -= set(map(_module_name, wheel.libraries))  # Python prefers these to their stand-ins
    return sorted(name for name in inside if not name.endswith((".__main__", ".setup")))


def is_skipped(item: str | PurePosixPath, patterns: Iterable[str]) -> bool:
    """Whether `skip-imports` names a module or its package. A library goes by its path too."""
    names = [item]
    if isinstance(item, PurePosixPath):
        names = [str(item), ".".join([*item.parent.parts, item.name.partition(".")[0]])]
    return any(fnmatchcase(f"{name}.", f"{pattern}.*") for name in names for pattern in patterns)


def widest_without(modules: Iterable[str], others: Iterable[str]) -> list[str]:
    """The fewest subpackages and modules that hold all of `modules`, and none of the `others`."""

    def enclosing(name: str) -> list[str]:
        return [name[: dot.start()] for dot in re.finditer(r"\.|$", name)][1:]

    mixed = {package for name in others for package in enclosing(name)}
    return sorted({next((it for it in enclosing(n) if it not in mixed), n) for n in modules})


def needs_an_extra(wheel: Wheel, root: str, missing: str | None) -> bool:
    """Like a submodule, a plain package beside the extension's may import what is optional."""
    tops = {name.partition(".")[0] for name in import_roots(wheel)}
    compiled = tops & {library.parts[0] for library in wheel.libraries}
    top = root.partition(".")[0]
    is_main = top in compiled or same_project(top, wheel.name)
    return bool(compiled) and not is_main and is_third_party(wheel, missing)


def is_third_party(wheel: Wheel, missing: str | None) -> bool:
    """Whether a module or distribution that was not found is neither torch nor the wheel's own."""
    if not missing or same_project(missing, wheel.name):
        return False
    own = {"torch", *(file.parts[0].partition(".")[0] for file in wheel.files)}
    return missing.partition(".")[0] not in own


def own_libraries(wheel: Wheel) -> list[PurePosixPath]:
    """All but those that auditwheel vendored, which are loaded with the ones that need them."""
    return [library for library in wheel.libraries if not library.parts[0].endswith(".libs")]


def _packages(wheel: Wheel) -> list[PurePosixPath]:
    """The outermost ones, with those whose `__init__` is compiled."""
    compiled = (it.parent for it in wheel.libraries if it.name.startswith("__init__."))
    folders = {*wheel.packages, *compiled}
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def _python_roots(wheel: Wheel) -> list[str]:
    modules = [file for file in wheel.files if file.suffix == ".py" and len(file.parts) == 1]
    return list(filter(None, map(_module_name, [*_packages(wheel), *modules])))


def _module_name(path: PurePosixPath) -> str | None:
    stem = path.stem if path.suffix == ".py" else path.name.partition(".")[0]
    parts = [*path.parent.parts, *([] if stem == "__init__" else [stem])]
    return ".".join(parts) if all(map(str.isidentifier, parts)) else None


def _namespace_error(wheel: Wheel, library: PurePosixPath) -> BuildError:
    problem = f"{wheel.path.name} has {library} but no Python package around it"
    return known("no-package", problem, package=library.parts[0])
