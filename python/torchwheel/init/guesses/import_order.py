"""Whether a package loads its extension before torch, whose libraries the extension needs."""

import ast
import posixpath
import sys
from collections.abc import Iterator, Sequence

from torchwheel.init.evidence import Found, Place, Setting
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.python_walk import Import, Walk
from torchwheel.init.reading.script import Script
from torchwheel.init.reading.tree import beside
from torchwheel.variants import facts

_LOADERS = {"CDLL", "LoadLibrary", "import_module"}
_TORCH = "torch"


def guess(build: Build, packages: Sequence[Walk]) -> Iterator[Setting]:
    if not build.tree.includes_torch:
        return
    for walk in packages:
        first = next(_loads(build, walk, next(iter(walk.files)), set()), None)
        if first and first.value != _TORCH:
            comment = f"{first.place} loads {first.value} before torch is imported."
            yield Setting((comment,), "import-torch-first", value=True)
            return


def _loads(build: Build, walk: Walk, file: str, seen: set[str]) -> Iterator[Found[str]]:
    """Torch and the compiled modules, in the order in which they are loaded."""
    if file in seen or file not in walk.files:
        return
    seen.add(file)
    steps = [found for found in walk.statements if found.place.file == file]
    for step in sorted(steps, key=lambda found: found.place.line):
        if step.value.module.partition(".")[0] == _TORCH and not step.value.is_relative:
            yield Found(_TORCH, step.place)
        for inner in step.value.files:
            yield from _loads(build, walk, inner, seen)
        if name := _compiled_module(build, step.value, step.place):
            yield Found(name, step.place)
    # Such a call is often in a function, so it is taken to come after the file's imports.
    yield from _calls_of_loaders(walk, walk.files[file].script)


def _calls_of_loaders(walk: Walk, script: Script) -> Iterator[Found[str]]:
    """Those in the file's own statements, and in the functions that these call."""
    nodes = [node for node in script.parents if node in walk.visits]
    for name, function in script.definitions.items():
        is_called = any(use in walk.visits for use in script.uses.get(name, ()))
        if is_called and isinstance(function, ast.FunctionDef):
            nodes += ast.walk(function)
    for node in nodes:
        if isinstance(node, ast.Call) and script.last_name(node.func) in _LOADERS:
            yield Found("a library", script.place(node))


def _compiled_module(build: Build, statement: Import, place: Place) -> str | None:
    """A name of the project's that no Python file stands behind."""
    first, *_ = parts = statement.module.split(".")
    if not statement.files and not statement.is_relative:
        is_foreign = first in sys.stdlib_module_names or first in facts.table("packages-of-modules")
        required = (
            it for given in build.given_as("install_requires") for it in build.texts_behind(given)
        )
        is_foreign |= any(text.value == first for text in required)
        is_named = any(text.value == first for text in build.strings)
        return first if is_named and not is_foreign else None
    rest = parts[len(statement.files) :]
    if not rest or rest[0] == "*" or "version" in rest[0]:  # the build writes a version's module
        return None
    holder = statement.files[-1] if statement.files else beside(place.file, "__init__.py")
    if posixpath.basename(holder) != "__init__.py":
        return None
    script = build.scripts.get(holder)
    is_defined = rest[0] in script.feeds or rest[0] in script.definitions
    is_imported = holder != place.file and rest[0] in build.tree.text(holder)
    return None if is_defined or is_imported else rest[0]
