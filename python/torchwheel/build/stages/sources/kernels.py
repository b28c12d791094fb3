"""Kernel sources that a package compiles on first use, and that its wheel lacks.

No import shows that they are missed, and nothing proves that they are, so this is only a note.
"""

import ast
import os
import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from torchwheel.findings.diagnosis import worded
from torchwheel.plan import Cell
from torchwheel.plan.project import packages_in, words_for
from torchwheel.system import Log
from torchwheel.system.git import Checkout
from torchwheel.system.python_source import parse_or_empty
from torchwheel.wheel.built import Wheel
from torchwheel.wording import abridged

_SOURCE = re.compile(r"\.(cu|cuh|c|cc|cpp|cxx|h|hh|hpp|in[cl]|ptx|cubin)(\.(jinja2?|j2))?$")
_HEADER = re.compile(r"\.(cuh|h|hh|hpp|in[cl])$")
_INCLUDE = re.compile(r"""(?m)^\s*#\s*include\s*["<]([^">]+)""")
_COMPILES = re.compile(r"(?i)cpp_extension|nvrtc|nvcc|Raw(Kernel|Module)|_compile_kernel")
_SHOWN = 5


def note_left_out(cell: Cell, checkout: Checkout, wheel: Wheel, build: Path, log: Log) -> None:
    """`build` is the folder that holds the objects."""
    folder, shipped = cell.project.folder, set(wheel.files)
    for package in packages_in(folder):
        prefix = os.path.relpath(folder / package, checkout.top) + "/"
        files = {
            PurePosixPath(package.name, name.removeprefix(prefix)): checkout.top / name
            for name in checkout.files
            if name.startswith(prefix)
        }
        sources = {name: path for name, path in files.items() if _SOURCE.search(name.name)}
        if sources.keys() <= shipped:
            continue
        scripts = (it for it in shipped & files.keys() if it.suffix == ".py")
        modules = [files[it] for it in scripts if it.stem != "setup"]
        compiled = _compiled(sources, build, folder)
        named = {it for module in modules for it in _named_by(module, sources)} - compiled
        # Headers alone are no kernel, if all that could include them is in the extension.
        if compiled and all(_HEADER.search(name.name) for name in named):
            continue
        if lacking := sorted(_with_includes(named, sources) - shipped):
            words = words_for(package.parent, lacking[0])
            words["inside"] = '", "'.join(_patterns(lacking))
            log.note(
                f"the wheel lacks {abridged(map(str, lacking), _SHOWN)}, which the package "
                "seems to compile on first use; to ship such a file, "
                + worded("{ship-file}", cell.project.traits, words)
            )


def _compiled(sources: Collection[PurePosixPath], build: Path, project: Path) -> set[PurePosixPath]:
    """CMake names an object `k.cu.o` and setuptools `kernels/k.o`. Meson keeps none for us."""
    objects = {
        it for path in build.rglob("*.o") for it in (path.name, f"{path.parent.name}/{path.name}")
    }
    listed = " ".join(map(_text, project.rglob("meson.build"))) if not objects else ""
    return {
        it
        for it in sources
        if not _HEADER.search(it.name)
        and (objects & {f"{it.name}.o", f"{it.parent.name}/{it.stem}.o"} or f"{it.name}'" in listed)
    }


def _named_by(module: Path, sources: Collection[PurePosixPath]) -> Iterator[PurePosixPath]:
    """By name; by a pattern and its folder; or by its folder alone, in code that compiles."""
    text = _text(module)
    if not any(it.suffix in text or it.parent.name in text for it in sources):
        return
    parts = {part for string in _strings(text) for part in string.split("/")}
    patterns = [
        f"*{part}" if part.startswith(".") else part
        for part in parts
        if _SOURCE.search(part) and (part.startswith(".") or "*" in part)
    ]
    compiles = bool(_COMPILES.search(text))
    for source in sources:
        is_in_named_folder = not parts.isdisjoint(source.parts[1:-1])
        is_near = is_in_named_folder or source.parent.name == module.parent.name
        matches = is_near and any(fnmatchcase(source.name, it) for it in patterns)
        names_none = not any(map(_SOURCE.search, parts))
        if source.name in parts or matches or (is_in_named_folder and compiles and names_none):
            yield source


def _strings(text: str) -> Iterator[str]:
    """Those that could be paths, with `*` for what an f-string fills in. Docstrings are none."""
    nodes = list(ast.walk(parse_or_empty(text)))
    idle = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            idle.update(map(id, node.values))
            yield "".join(
                str(it.value) if isinstance(it, ast.Constant) else "*" for it in node.values
            )
        elif (
            isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in idle
        ):
            yield re.sub(r"\{\w*\}|%s", "*", node.value)


def _with_includes(
    named: Collection[PurePosixPath], sources: Mapping[PurePosixPath, Path]
) -> set[PurePosixPath]:
    found, pending = set(named), list(named)
    while pending:
        included = {Path(it).name for it in _INCLUDE.findall(_text(sources[pending.pop()]))}
        new = {it for it in sources if it.name in included} - found
        found |= new
        pending += new
    return found


def _patterns(files: Collection[PurePosixPath]) -> list[str]:
    """That cover the files, from their package's folder."""
    return sorted({str(PurePosixPath(*it.parts[1:-1], f"*{it.suffix}")) for it in files})


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""
