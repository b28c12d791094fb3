"""What the build, and then the package, import without declaring it."""

import sys
from collections.abc import Iterable, Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.init import tables
from torchwheel.init.evidence import Caution, Found, Setting, surest
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.declared import Declared, name_of
from torchwheel.init.reading.python_walk import Walk
from torchwheel.variants import facts
from torchwheel.wording import abridged


def for_the_build(builds: Sequence[Build], declared: Declared) -> Iterator[Setting | Caution]:
    modules = [it for build in builds for it in (*build.python.imports, *_tools(build))]
    provided = {*tables.table("modules")["with-setuptools"], *_own_modules(declared.build)}
    missing = _missing(modules, declared.to_build + declared.setup_requires, provided)
    needs = list(_needed_early(builds, declared))
    companions: list[tuple[str, str]] = []
    for module in missing:
        # A package that setup.py imports for its version needs its own requirements.
        to_run = (str(it.value) for it in declared.to_run if name_of(it) == _name(module.value))
        requirement = facts.table("packages-of-modules").get(module.value) or next(to_run, None)
        # What is imported only perhaps is installed only if its absence could go unnoticed.
        if not module.is_sure and module.value not in tables.table("modules")["if-in-doubt"]:
            continue
        if not requirement:
            fix = 'add the package that has it: build-requires = ["NAME"]'
            yield Caution(module.place, f"imports {module.value}, which is not declared", fix)
        else:
            need = requirement, f"{module.place} needs {module.value}, and does not declare it"
            (companions if requirement in facts.companions() else needs).append(need)
    yield from _setting("build-requires", needs)
    yield from _setting("companions", companions)


def _needed_early(builds: Sequence[Build], declared: Declared) -> Iterator[tuple[str, str]]:
    """Setuptools asks for `setup_requires` only after setup.py has run, imports and all."""
    imported = {_name(module.value) for build in builds for module in build.python.imports}
    imported -= {"torch", *map(name_of, declared.to_build)}
    for found in declared.setup_requires:
        if name_of(found) in imported:
            yield str(found.value), f"{found.place} asks for {found.value.name} after importing it"


def for_the_package(declared: Declared, packages: Sequence[Walk]) -> Iterator[Setting]:
    modules = [found for walk in packages for found in walk.imports if found.is_sure]
    needs, unknown = [], []
    own = _own_modules(declared.build) | _built_modules(declared.build)
    for module in _missing(modules, declared.to_run, own):
        if requirement := facts.table("packages-of-modules").get(module.value):
            reason = f"{module.place} imports {module.value}, which is not declared"
            needs.append((requirement, reason))
        else:
            unknown.append(f"{module.value} ({module.place})")
    yield from _setting("add-dependencies", needs)
    if unknown:
        advice = "Unless a requirement installs it, name its package in `add-dependencies`."
        yield Setting((f"The package imports {abridged(unknown, 4)}.", advice))


def _setting(key: str, needs: list[tuple[str, str]]) -> Iterator[Setting]:
    """Each need is a requirement, and the reason for it."""
    if reasons := dict(needs):
        yield Setting(tuple(f"{reason}." for reason in reasons.values()), key, list(reasons))


def _name(module: str) -> str:
    """Of the distribution that is known to have the module, or else likely to."""
    known = facts.table("packages-of-modules").get(module)
    return canonicalize_name(Requirement(known).name if known else module)


def _missing(
    modules: Iterable[Found[str]], declared: list[Found[Requirement]], provided: set[str]
) -> list[Found[str]]:
    provided = {*provided, *sys.stdlib_module_names, *tables.table("modules")["with-torch"]}
    names = {name_of(found) for found in declared}
    # By parts too, since oldest-supported-numpy brings numpy, and pytorch-foo has foo.
    names |= {part for name in names for part in name.split("-")}
    names |= {it for it, others in tables.table("brought-by").items() if names.intersection(others)}
    # Only a setuptools with an upper bound can be old enough to have pkg_resources.
    old = [it for it in declared if name_of(it) == "setuptools" and "99" not in it.value.specifier]
    missing = []
    for module in surest(modules):
        is_declared = old if module.value == "pkg_resources" else _name(module.value) in names
        if module.value not in provided and not is_declared:
            missing.append(module)
    return missing


def _tools(build: Build) -> Iterator[Found[str]]:
    """What the build needs as if it imported it."""
    for text in build.strings:
        if text.value.endswith(".pyx") and "setuptools" in build.traits:
            yield Found("Cython", text.place)
        if text.value == "cmake" and "setuptools" in build.traits and build.cmake:
            yield Found("cmake", text.place)
    for visit in build.given_as("use_scm_version"):
        yield Found("setuptools_scm", visit.place, visit.reach)
    for command in build.commands("find_package"):
        package = next(iter(command.arguments), "")
        if package in {"pybind11", "nanobind"} and "REQUIRED" in command.arguments:
            yield Found(package, command.place, command.reach)
        if "NumPy" in command.arguments:
            yield Found("numpy", command.place, command.reach)


def _own_modules(build: Build) -> set[str]:
    """A script may put any of the project's folders on its path."""
    paths = build.tree.own(".py", ".pyx", vendored=True)
    names = {part.partition(".")[0] for path in paths for part in path.split("/")}
    return names - facts.table("packages-of-modules").keys()


def _built_modules(build: Build) -> set[str]:
    """Whatever the build names may be an extension that it has yet to make."""
    names = {text.value.partition(".")[0] for text in build.strings}
    return names - facts.table("packages-of-modules").keys()
