"""A guess at the Pythons that a cell's wheel will serve. Only the built wheel is sure to tell."""

import ast
import configparser
import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.tags import Tag, parse_tag
from packaging.utils import parse_wheel_filename

from torchwheel.plan.cells import Cell
from torchwheel.plan.history import Seen
from torchwheel.system import value_at

_OWN_PYTHON = "abi3"  # the stable ABI, from the Python that builds it
_LIMITED_API = ("py_limited_api", "py-limited-api")


def expected_tags(cell: Cell, history: Mapping[str, Seen]) -> set[Tag]:
    """As its last wheel had, or its target's for another torch, or else as the project declares."""
    alike = (
        seen
        for seen in reversed([*history.values()])
        if seen.target == cell.target.name and cell.python_tag in seen.cell.split("-")[-2:]
    )
    if seen := history.get(cell.id) or next(alike, None):
        return {Tag(it.interpreter, it.abi, "any") for it in parse_wheel_filename(seen.wheel)[3]}
    api = next((it for it in _declared(cell) if isinstance(it, str)), "")
    api = cell.python_tag if api == _OWN_PYTHON else api
    if re.fullmatch(r"py\d+(\.py\d+)*", api):
        return set(parse_tag(f"{api}-none-any"))
    return {Tag(api, "abi3", "any")} if re.fullmatch(r"cp3\d+", api) else set()


def _declared(cell: Cell) -> Iterator[object]:
    """Values such as `cp310` and `py3`, or None, with the one that the backend obeys first."""
    project, settings = cell.project, cell.target.config_settings
    if project.uses_scikit_build_core:
        yield cell.target.env.get("SKBUILD_WHEEL_PY_API")
        yield from map(settings.get, ("wheel.py-api", "skbuild.wheel.py-api"))
        own = project.tool.get("scikit-build", {})
        # An override has conditions, so it counts only where nothing else is said.
        overrides = own["overrides"] if isinstance(own.get("overrides"), list) else []
        yield from (value_at(table, "wheel", "py-api") or None for table in (own, *overrides))
    elif project.backend == "mesonpy":
        yield _OWN_PYTHON if value_at(project.tool, "meson-python", "limited-api") else None
    else:
        yield from re.findall(r"--py-limited-api\W+(cp3\d+)", str([*settings.values()]))
        yield from (value_at(project.tool, "distutils", "bdist_wheel", it) for it in _LIMITED_API)
        yield _in_setup_cfg(_text_of(project.folder / "setup.cfg"))
        yield _in_setup_py(_text_of(project.folder / "setup.py"))


def _text_of(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text("utf-8-sig", "replace")
    return ""


@functools.cache
def _in_setup_cfg(text: str) -> str | None:
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
    with contextlib.suppress(configparser.Error):  # the backend has the better message
        parser.read_string(text)
    values = (parser.get("bdist_wheel", key, fallback=None) for key in _LIMITED_API)
    return next((it for it in values if isinstance(it, str)), None)


@functools.cache
def _in_setup_py(text: str) -> str | None:
    """The option of `bdist_wheel`, or a `get_tag` of the project's own.

    An extension's `py_limited_api=True` names its library `abi3`, and leaves the wheel's tag alone.
    """
    try:
        nodes = [*ast.walk(ast.parse(text))]
    except (SyntaxError, ValueError, RecursionError):
        return None
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.name == "get_tag":
            words = [it.value for it in ast.walk(node) if isinstance(it, ast.Constant)]
            if {"abi3", "none"} & {*words}:
                named = (it for it in words if re.fullmatch(r"(cp3|py3)\d*", str(it)))
                return next(map(str, named), _OWN_PYTHON)
    pairs = [pair for node in nodes for pair in _pairs(node)]
    for name, value in pairs:
        if name in _LIMITED_API and isinstance(given := getattr(value, "value", None), str):
            return given
    options = (it for name, value in pairs if name == "bdist_wheel" for it in ast.walk(value))
    is_computed = any(
        name in _LIMITED_API and not isinstance(value, ast.Constant)
        for node in options
        for name, value in _pairs(node)
    )
    return _OWN_PYTHON if is_computed else None


def _pairs(node: ast.AST) -> list[tuple[object, ast.AST]]:
    match node:
        case (
            ast.keyword(arg=name, value=value)
            | ast.Assign(targets=[ast.Attribute(attr=name)], value=value)
        ):
            return [(name, value)]
        case ast.Assign(targets=[ast.Subscript(slice=ast.Constant() as key)], value=value):
            return [(key.value, value)]
        case ast.Dict(keys=keys, values=values):
            return [(getattr(k, "value", None), v) for k, v in zip(keys, values, strict=True)]
    return []
