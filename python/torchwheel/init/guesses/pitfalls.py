"""What will fail for a reason in the project's own files, which no key can mend."""

import ast
import itertools
import posixpath
import re
import sys
from collections.abc import Iterator

from packaging.version import Version

from torchwheel.init import tables
from torchwheel.init.evidence import Caution, Found, Reach
from torchwheel.init.guesses import removed
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.python_values import environment_read
from torchwheel.init.reading.python_walk import Visit
from torchwheel.init.reading.tree import HEADERS, SOURCES

_FROM_THE_REPOSITORY = "if this is an unpacked sdist, it is incomplete: build from the repository"
_MOST_WRITES = 100  # each can lead through the whole script
_WRITERS = re.compile(r"write_(text|bytes)|copy\w*|urlretrieve|run|system|(check_)?call")
_PATH = re.compile(r"[\w./+-]*\w\.\w+")


def find(build: Build, release: Version) -> Iterator[Caution]:
    """One of each kind."""
    kinds = (
        _empty_submodules(build),
        _missing_files(build),
        _missing_headers(build),
        _no_version(build),
        _unset_variables(build),
        _old_standard(build, release),
    )
    for cautions in kinds:
        yield from filter(None, [next(cautions, None)])
    yield from removed.cautions(build, release)


def _empty_submodules(build: Build) -> Iterator[Caution]:
    tree = build.tree
    update = "run `git submodule update --init --recursive`"
    fix = update if tree.checkout.is_git else _FROM_THE_REPOSITORY
    for path in re.findall(r"(?m)^[ \t]*path[ \t]*=[ \t]*(.*\S)", tree.text(".gitmodules")):
        is_empty = not any(name.startswith(f"{path}/") for name in tree.files)
        is_named = any(posixpath.basename(path) in text.value for text in build.strings)
        if is_empty and is_named:
            yield Caution(tree.place_of(".gitmodules", path), f"has {path}, which is empty", fix)
    for command in build.cmake.absent if build.cmake else ():
        if command.reach is Reach.ALWAYS:
            problem = f"adds {command.arguments[0]}, which has no CMakeLists.txt"
            yield Caution(command.place, problem, _FROM_THE_REPOSITORY)


def _missing_files(build: Build) -> Iterator[Caution]:
    """By the file's name alone, since its folder is often computed."""
    tree = build.tree
    names = {posixpath.basename(name) for name in tree.files}
    templates = {name.partition(".")[0] for name in names if name.endswith((".pyx", ".in"))}
    written = _written(build)
    for found in _needed_files(build):
        name = posixpath.basename(found.value)
        if not _PATH.fullmatch(found.value) or name in names or name.partition(".")[0] in templates:
            continue
        if tree.has(found.value) and not found.value.startswith(("/", "..")):
            fix = f'write include = ["{found.value}"]'
            yield Caution(found.place, f"needs {found.value}, which git ignores", fix)
        elif not tree.has(found.value) and name not in written:
            fix = f"{_FROM_THE_REPOSITORY}; if a script makes it, set `before-build`"
            yield Caution(found.place, f"needs {found.value}, which is missing", fix)


def _written(build: Build) -> str:
    """The strings that go into any call which may make a file."""
    writes = itertools.islice(filter(_writes, build.visits), _MOST_WRITES)
    return " ".join(text.value for visit in writes for text in build.texts_behind(visit))


def _writes(visit: Visit) -> bool:
    if not isinstance(call := visit.node, ast.Call):
        return False
    name = visit.script.last_name(call.func)
    return not _only_reads(visit, call) if name == "open" else bool(_WRITERS.fullmatch(name))


def _only_reads(visit: Visit, call: ast.Call) -> bool:
    modes = call.args[1:2] + [it.value for it in call.keywords if it.arg == "mode"]
    return all(visit.values.text(mode) in {"r", "rt", "rb"} for mode in modes)


def _is_from_a_package(build: Build, argument: Visit) -> bool:
    """Such as nanobind's sources, which lie in site-packages."""
    modules = {it.value for it in build.python.imports} - {"torch", "setuptools"}
    names = {argument.script.dotted(it) for it in argument.script.sources_of(argument.node)}
    return bool(names & (modules - sys.stdlib_module_names))


def _needed_files(build: Build) -> Iterator[Found[str]]:
    """The sources of extensions, and what a script is sure to read."""
    for visit in build.visits:
        if not isinstance(call := visit.node, ast.Call):
            continue
        name = visit.script.last_name(call.func)
        if name.endswith("Extension"):
            arguments = call.args[1:2] + [it.value for it in call.keywords if it.arg == "sources"]
            for given in (Visit(it, visit.values, visit.reach) for it in arguments):
                texts = () if _is_from_a_package(build, given) else build.texts_behind(given)
                yield from (
                    it
                    for it in texts
                    if it.value.endswith(SOURCES) and it.is_sure and not it.value.startswith("_")
                )
        elif name == "open" and call.args and visit.reach is Reach.ALWAYS:
            path = visit.values.text(call.args[0])
            if path and _only_reads(visit, call):
                yield Found(path, visit.place)


def _missing_headers(build: Build) -> Iterator[Caution]:
    """An sdist that setuptools makes has no headers, unless the project lists them."""
    tree = build.tree
    if build.cmake or any(name.endswith(HEADERS) for name in tree.files):
        return
    for name in tree.native_code(gpu=bool(build.situation.gpu)):
        for header in tree.includes(name):
            path = header.value[1:]
            is_local = header.value.startswith('"') and "/" not in path and path.endswith(HEADERS)
            if is_local and header.is_sure and not tables.matches("provided", "headers", path):
                yield Caution(
                    header.place, f"includes {path}, which is missing", _FROM_THE_REPOSITORY
                )


def _no_version(build: Build) -> Iterator[Caution]:
    tree, scm = build.tree, build.tool("setuptools_scm")
    places = [visit.place for visit in build.given_as("use_scm_version")]
    if isinstance(scm, dict) and "fallback_version" not in scm:
        places.append(tree.place_of(build.pyproject_name, "tool.setuptools_scm"))
    if (
        places
        and not tree.checkout.is_git
        and not any(map(tree.has, ("PKG-INFO", ".git_archival.txt")))
    ):
        fix = 'build from a clone, or set env = { SETUPTOOLS_SCM_PRETEND_VERSION = "1.0" }'
        yield Caution(places[0], "takes the version from git, and this is no repository", fix)


def _unset_variables(build: Build) -> Iterator[Caution]:
    """`os.environ[NAME]` is an error unless the variable is set."""
    texts = [text.value for text in build.strings]
    for visit in (it for it in build.visits if isinstance(it.node, ast.Subscript)):
        read = environment_read(visit.script, visit.node)
        name = visit.values.text(read[0]) if read and visit.reach is Reach.ALWAYS else None
        is_unset = name and build.situation.knows(name) and name not in build.situation.env
        if is_unset and texts.count(name or "") == 1:  # else the script may set it, or test for it
            fix = f'set env = {{ {name} = "..." }}'
            yield Caution(visit.place, f"stops unless {name} is set", fix)


def _old_standard(build: Build, release: Version) -> Iterator[Caution]:
    needed = tables.for_version("standards", release)
    if not needed or not build.tree.includes_torch:
        return
    flags = [(re.fullmatch(r"--?std=(?:c|gnu)\+\+(\d\d)", it.value), it) for it in build.strings]
    standards = [(int(flag[1]), text) for flag, text in flags if flag]
    for standard, text in standards:
        if text.is_sure and all(other < needed for other, _ in standards):
            problem = f"asks for C++{standard}, and torch {release} needs C++{needed}"
            yield Caution(text.place, problem, f"remove {text.value}, so that torch chooses")
