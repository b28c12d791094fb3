"""The system libraries that a build links or looks for, under conda-forge's names."""

import ast
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.init import tables
from torchwheel.init.evidence import Caution, Found, Reach, Setting, surest
from torchwheel.init.reading import meson
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.script import Script
from torchwheel.init.reading.switches import Kind, find_switches
from torchwheel.init.reading.tree import HEADERS, SOURCES
from torchwheel.wording import abridged

_NAME = r"[\w.+-]+"
_WHOSE_COPY = re.compile(r"\w*?(?:(?P<system>SYSTEM|EXTERNAL)|VENDORED|BUNDLED)_(?P<name>\w+)")
_FETCHES = re.compile(r"fetchcontent_declare|cpm\w+|externalproject_add")
_KEYWORDS = {"REQUIRED", "QUIET", "IMPORTED_TARGET", "GLOBAL"}


def guess(builds: Sequence[Build]) -> Iterator[Setting | Caution]:
    """For all targets at once, since a library that one does not use does it no harm."""
    yield from _absent_copies(builds[0])
    known: list[Found[str]] = []
    for found in surest(it for build in builds for it in _wanted(build)):
        name = found.value.lower()
        package = _package_of(name)
        if tables.matches("provided", "libraries", name) or _is_own(builds[0], name):
            continue
        if package:
            known.append(replace(found, value=package))
        elif found.is_sure:
            fix = (
                "unless the build or a package in `libraries` provides it, add its conda-forge "
                'package: libraries = ["NAME"]'
            )
            yield Caution(found.place, f"needs the library {found.value}", fix)
    sure = [found for found in surest(known) if found.is_sure]
    doubtful = [found for found in surest(known) if not found.is_sure]
    comments = [f"{found.place} needs {found.value}." for found in sure]
    if doubtful:
        listed = abridged((f"{found.value} ({found.place})" for found in doubtful), 6)
        comments.append(f"The build may {'also ' if sure else ''}use {listed}.")
    if known:
        names = [found.value for found in sure or doubtful]
        yield Setting(tuple(comments), "libraries", names, is_live=bool(sure))


def _package_of(name: str) -> str | None:
    names = {name.lower(), name.lower().removeprefix("lib")}
    return next((key for key, row in tables.table("libraries").items() if names & {*row}), None)


def _absent_copies(build: Build) -> Iterator[Caution]:
    """An option that prefers the project's copy of a library, where there is no such copy."""
    fetched = [it.arguments for it in build.commands() if _FETCHES.match(it.name)]
    for switch in find_switches(build):
        choice = _WHOSE_COPY.fullmatch(switch.name)
        if not choice or switch.kind is not Kind.CMAKE or not build.project.uses_scikit_build_core:
            continue
        name, system = choice["name"].lower(), bool(choice["system"])
        is_there = _is_own(build, name) or any(name in " ".join(it).lower() for it in fetched)
        if (package := _package_of(name)) and switch.state is not system and not is_there:
            problem = f"uses its own copy of {name}, which is absent, so the build has to fetch it"
            define = f'"cmake.define.{switch.name}" = "{switch.spelled(on=system)}"'
            fix = f'add "{package}" to `libraries`, and set config-settings = {{ {define} }}'
            yield Caution(switch.place, problem, f"if it cannot, {fix}")


def _is_own(build: Build, name: str) -> bool:
    """Whether the project carries it, as sources or built, or gets it from a Python package."""
    if any(canonicalize_name(Requirement(it).name) == name for it in build.project.build_requires):
        return True
    stem = name.removeprefix("lib")
    folders = {stem, f"lib{stem}", stem.rstrip("0123456789")}
    for path in build.tree.own("", vendored=True):
        *parts, file = path.lower().split("/")
        is_its_source = folders.intersection(parts) and file.endswith(SOURCES + HEADERS)
        if is_its_source or file.startswith(f"lib{stem}."):
            return True
    return False


def _wanted(build: Build) -> Iterator[Found[str]]:
    for reader in (_in_python, _in_cmake, _in_meson, _by_header):
        yield from (found for found in reader(build) if re.fullmatch(_NAME, found.value))
    for text in build.strings:
        if flag := re.fullmatch(rf"-l(?!ineinfo|to$)({_NAME})", text.value):
            yield replace(text, value=flag[1])


def _in_python(build: Build) -> Iterator[Found[str]]:
    is_only_extension = len(build.cpu_code + build.cuda_code) == 1
    for given in build.given_as("libraries"):
        items = set(_items(given.node))
        for node in given.script.sources_of(given.node):
            visit = build.python.visits.get(node)
            if not visit or not isinstance(node, ast.Constant) or not isinstance(node.value, str):
                continue
            if node in items and is_only_extension:  # there is no wheel without it
                yield Found(node.value, visit.place)
            elif _is_item(given.script, node):
                yield Found(node.value, visit.place, min(given.reach, visit.reach))
            else:
                yield Found(node.value, visit.place, Reach.MAYBE)


def _items(node: ast.AST) -> list[ast.expr]:
    """Those that an expression such as `["z"] + more` is sure to have."""
    if isinstance(node, ast.BinOp):
        return _items(node.left) + _items(node.right)
    return node.elts if isinstance(node, ast.List) else []


def _is_item(script: Script, text: ast.Constant) -> bool:
    """Whether a string goes into a list, and is not just a part of how the list is computed."""
    holder = script.parents[text]
    if isinstance(holder, ast.List):
        holder = script.parents[holder]
        if isinstance(holder, ast.Assign | ast.AugAssign | ast.BinOp | ast.IfExp | ast.Return):
            return True
    if isinstance(holder, ast.Call):
        return script.last_name(holder.func) in {"append", "extend"}
    return isinstance(holder, ast.keyword) and holder.arg == "libraries"


def _in_cmake(build: Build) -> Iterator[Found[str]]:
    for command in build.commands("find_package", "pkg_check_modules", "pkg_search_module"):
        reach = command.reach if "REQUIRED" in command.arguments else Reach.MAYBE
        names = command.arguments[:1] if command.name == "find_package" else command.arguments[1:]
        for name in (it for it in names if it not in _KEYWORDS):
            yield Found(re.split(r"[<>= ]", name)[0], command.place, reach)
    yield from _linked_by_name(build)


def _linked_by_name(build: Build) -> Iterator[Found[str]]:
    """Only the well-known, and only if the build makes no target that could have the name."""
    makers = [
        it for it in build.commands() if it.name.startswith("add_") or _FETCHES.match(it.name)
    ]
    made = {part for it in makers for part in re.split(r"\W", " ".join(it.arguments).lower())}
    for command in build.commands("target_link_libraries", "find_library"):
        is_optional = command.name == "find_library" and "REQUIRED" not in command.arguments
        for name in command.arguments[1:]:
            if name.islower() and name not in made and _package_of(name):
                yield Found(name, command.place, Reach.MAYBE if is_optional else command.reach)


def _in_meson(build: Build) -> Iterator[Found[str]]:
    for call in build.meson_calls("(?:dependency|find_library)"):
        is_optional = meson.keyword(call.value, "required") not in {"", "true"}
        for name in meson.strings(call.value)[:1]:
            yield Found(name, call.place, Reach.MAYBE if is_optional else call.reach)


def _by_header(build: Build) -> Iterator[Found[str]]:
    """Libraries of headers alone, which CMake or a submodule may bring instead."""
    libraries = tables.table("headers")
    present = {posixpath.basename(name) for name in build.tree.files}
    for name in build.tree.own(*SOURCES, *HEADERS):
        for header in build.tree.includes(name):
            path = header.value[1:]
            if path in libraries and posixpath.basename(path) not in present:
                is_sure = header.is_sure and not build.cmake and not build.tree.has(".gitmodules")
                yield Found(libraries[path], header.place, Reach.ALWAYS if is_sure else Reach.MAYBE)
