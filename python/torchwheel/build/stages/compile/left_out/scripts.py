"""What a project's Python build scripts make their extensions depend on. They are only parsed."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from torchwheel.build.stages.compile.left_out.switch import FOR_A_GPU, OFF, Switch
from torchwheel.system.python_source import parse_or_empty

_SCRIPTS = ("setup.py", "*build*.py", "*backend*.py")
_BUILDS = re.compile(
    r"Extension\w*\(|ext_modules|cythonize|build_ext|BuildExtension|BuildHook|cmake|-shared"
)
_READS = re.compile(r"(?i)env|flag|bool")  # os.getenv, os.environ.get, or a helper around them
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]+")
_NO_SWITCH = re.compile(
    r"DEBUG|VERBOSE|COVERAGE|DOCS?$|^(CI|CC|CXX|CMAKE_.*)$"
    r"|(PATH|DIR|HOME|ROOT|PREFIX|FLAGS|ARCHS?|LIST|VERSION)$"
)
_TURNS_OFF = re.compile(r"(^|_)(NO|SKIP|DISABLE|WITHOUT|PURE)|(PYTHON|PY)_ONLY")


@dataclass(frozen=True)
class Conditions:
    """`imports` are the modules that a script tries, and does without."""

    switches: list[Switch] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    ask_for_a_gpu: bool = False


def conditions(project: Path) -> Conditions:
    switches: list[Switch] = []
    imports: list[str] = []
    ask_for_a_gpu = False
    for script in dict.fromkeys(it for name in _SCRIPTS for it in sorted(project.glob(name))):
        for node in _deciding(_parsed(script)):
            if isinstance(node, ast.Try):
                imports += _imported(node)
            else:
                switches += _switches(script.name, node)
                ask_for_a_gpu |= bool(FOR_A_GPU.search(ast.unparse(node)))
    return Conditions(switches, imports, ask_for_a_gpu)


def _parsed(script: Path) -> ast.Module:
    try:
        return parse_or_empty(script.read_bytes())
    except OSError:
        return ast.Module([], [])


def _deciding(tree: ast.Module) -> list[ast.AST]:
    """The conditions around what builds, then whatever gives a value to the names in those."""
    found = list(_guards(tree, is_in_builder=False))
    for node in found:
        if not isinstance(node, ast.Try):
            names = {it.id for it in ast.walk(node) if isinstance(it, ast.Name)}
            found += [it for it in _giving(tree, names) if it not in found]
    return found


def _guards(node: ast.AST, *, is_in_builder: bool) -> Iterator[ast.AST]:
    """In a function or class that builds, a condition for an early return is one too."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If | ast.IfExp | ast.Try):
            returns = any(isinstance(it, ast.Return) for it in ast.walk(child))
            if (_builds(child) or (is_in_builder and returns)) and not _builds_either_way(child):
                yield child if isinstance(child, ast.Try) else child.test
        elif isinstance(child, ast.keyword) and child.arg == "ext_modules":
            yield child.value
        is_builder = isinstance(child, ast.FunctionDef | ast.ClassDef) and _builds(child)
        yield from _guards(child, is_in_builder=is_in_builder or is_builder)


def _builds(node: ast.AST) -> bool:
    return bool(_BUILDS.search(ast.unparse(node)))


def _builds_either_way(node: ast.If | ast.IfExp | ast.Try) -> bool:
    if isinstance(node, ast.Try):
        return False
    ways = (it if isinstance(it, list) else [it] for it in (node.body, node.orelse))
    return all(any("Extension(" in ast.unparse(part) for part in way) for way in ways)


def _giving(tree: ast.Module, names: set[str]) -> Iterator[ast.AST]:
    def sets_one(node: ast.AST) -> bool:
        stored = (it for it in ast.walk(node) if isinstance(it, ast.Name))
        return any(it.id in names and isinstance(it.ctx, ast.Store) for it in stored)

    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name in names:
            yield node
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.If | ast.Try) and sets_one(node):
            yield node.test if isinstance(node, ast.If) else node


def _imported(attempt: ast.Try) -> Iterator[str]:
    for node in attempt.body:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _switches(file: str, condition: ast.AST) -> Iterator[Switch]:
    comparisons = [it for it in ast.walk(condition) if isinstance(it, ast.Compare)]
    for node in ast.walk(condition):
        name, *rest = _read_by(node) or [""]
        if not _VARIABLE.fullmatch(name) or _NO_SWITCH.search(name):
            continue
        around = (it for it in comparisons if node in ast.walk(it.left))
        values = [text for it in around for other in it.comparators for text in _texts(other)]
        if _TURNS_OFF.search(name):
            wanted = "0" if values or rest else ""  # where any value at all would turn it off
        else:
            wanted = next((it for it in values if it.lower() not in OFF), "1")
        yield Switch(file, name, wanted, default=next(iter(rest), ""))


def _read_by(node: ast.AST) -> list[str]:
    """The name of the variable that it reads, and any default."""
    match node:
        case ast.Call(func, [ast.Constant(str(name)), *rest]) if _READS.search(ast.unparse(func)):
            return [name, *(str(it.value) for it in rest if isinstance(it, ast.Constant))]
        case ast.Subscript(owner, ast.Constant(str(name))) | ast.Compare(
            ast.Constant(str(name)), _, [owner]
        ) if "environ" in ast.unparse(owner):
            return [name]
    return []


def _texts(node: ast.AST) -> list[str]:
    return [str(it.value) for it in ast.walk(node) if isinstance(it, ast.Constant)]
