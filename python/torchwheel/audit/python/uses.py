"""What one Python file imports, opens and names, and under which conditions."""

import ast
import enum
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from torchwheel.system.python_source import parse_or_empty

_LARGEST_TO_PARSE = 1 << 20
_OPENERS = {"CDLL", "LoadLibrary", "load_library", "dlopen"}


class Kind(enum.Enum):
    """How a name is used."""

    IMPORT = enum.auto()  # of a module
    OPEN = enum.auto()  # of a file whose name is spelled out
    ATTRIBUTE = enum.auto()  # of torch


class Place(NamedTuple):
    """A guarded one is in a `try`, an `if` or a loop: it may be skipped, or its failure caught."""

    file: PurePosixPath
    is_guarded: bool = False
    is_late: bool = False  # it is in a function

    @property
    def is_certain(self) -> bool:
        return not (self.is_guarded or self.is_late)


def uses_in(path: PurePosixPath, text: bytes) -> list[tuple[Kind, str, Place]]:
    """Nothing, for a file that this Python cannot parse."""
    tree: ast.AST = parse_or_empty(text if len(text) <= _LARGEST_TO_PARSE else b"")
    found, pending = [], [(tree, Place(path))]
    while pending:
        node, place = pending.pop()
        found += [(Kind.IMPORT, name, place) for name in _imported(node, path)]
        found += [(Kind.OPEN, name, place) for name in _opened(node)]
        if isinstance(node, ast.Attribute) and (name := _dotted(node)).startswith("torch."):
            found.append((Kind.ATTRIBUTE, name, place))
        inner = _inside(node, place)
        decorators = getattr(node, "decorator_list", ())
        pending += [(it, place if it in decorators else inner) for it in ast.iter_child_nodes(node)]
    return found


def _inside(node: ast.AST, place: Place) -> Place:
    if isinstance(node, ast.Try | ast.If | ast.IfExp | ast.BoolOp | ast.With | ast.For | ast.Match):
        return place._replace(is_guarded=True)
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        return place._replace(is_late=True)
    return place


def _imported(node: ast.AST, path: PurePosixPath) -> set[str]:
    """With the packages above each, which are run first."""
    names = []
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        base = _absolute("." * node.level + (node.module or ""), path)
        names = [f"{base}.{alias.name}" for alias in node.names]
    elif isinstance(node, ast.Call) and _called(node) in {"import_module", "import_extension"}:
        dot = "." if _called(node) == "import_extension" else ""  # the loader's
        names = [_absolute(dot + text, path) for it in node.args[:1] for text in _text_of(it)]
    split = [name.split(".") for name in names]
    return {".".join(parts[: n + 1]) for parts in split for n in range(len(parts))}


def _opened(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Call) and _called(node) in _OPENERS and node.args:
        inner = [*ast.walk(node.args[0])]
        if not any(isinstance(it, ast.IfExp | ast.JoinedStr | ast.Subscript) for it in inner):
            yield from (text for it in inner for text in _text_of(it))


def _absolute(name: str, path: PurePosixPath) -> str:
    level = len(name) - len(name.lstrip("."))
    return ".".join(filter(None, [*(path.parts[:-level] if level else ()), name[level:]]))


def _called(call: ast.Call) -> str:
    return _dotted(call.func).rpartition(".")[2]


def _dotted(node: ast.AST) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([getattr(node, "id", ""), *reversed(parts)])


def _text_of(node: ast.AST) -> list[str]:
    return [node.value] if isinstance(node, ast.Constant) and isinstance(node.value, str) else []
