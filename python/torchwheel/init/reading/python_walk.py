"""Which parts of a project's Python run, starting from some of its files."""

import ast
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchwheel.init.evidence import Found, Place, Reach
from torchwheel.init.reading.python_values import Values
from torchwheel.init.reading.script import Script, Scripts
from torchwheel.init.reading.situation import Situation

_MOST_FILES = 400
# What a frontend, Poetry or setuptools calls, although no line of the project does.
_HOOKS = {"build", "build_wheel", "get_requires_for_build_wheel", "pdm_build_update_setup_kwargs"}
_METHODS = {"run", "build_extension", "build_extensions", "initialize"}


@dataclass(frozen=True)
class Visit:
    """A node that runs, or may."""

    node: ast.AST
    values: Values
    reach: Reach

    @property
    def script(self) -> Script:
        return self.values.script

    @property
    def place(self) -> Place:
        return self.script.place(self.node)


@dataclass(frozen=True)
class Import:
    """One name of an import statement, and the project's files that it runs."""

    module: str
    is_relative: bool
    files: tuple[str, ...]


class Walk:
    """Follows imports among `roots`, and with `calls` also whatever function a line names."""

    def __init__(
        self, scripts: Scripts, roots: Sequence[str], situation: Situation, *, calls: bool
    ) -> None:
        self.visits: dict[ast.AST, Visit] = {}
        self.statements: list[Found[Import]] = []
        self.files: dict[str, Values] = {}
        self._scripts, self._roots, self._situation, self._calls = scripts, roots, situation, calls
        self._entered: dict[ast.AST, Reach] = {}
        self._queue: list[tuple[list[ast.stmt], Values, Reach]] = []
        self._named: dict[str, Reach] = {}

    @property
    def imports(self) -> list[Found[str]]:
        """The top modules that are not the project's."""
        return [
            Found(found.value.module.partition(".")[0], found.place, found.reach)
            for found in self.statements
            if not found.value.files and not found.value.is_relative
        ]

    def start(self, name: str) -> None:
        self._open(name, Reach.ALWAYS, is_main=self._calls)
        self._named |= dict.fromkeys(_HOOKS, Reach.ALWAYS)
        while self._queue:
            self._block(*self._queue.pop(0))
            if self._calls and not self._queue:
                self._enter_what_is_named()

    def _open(self, name: str, reach: Reach, *, is_main: bool = False) -> None:
        if name not in self.files and len(self.files) < _MOST_FILES:
            self.files[name] = Values(self._scripts.get(name), self._situation, is_main=is_main)
        if values := self.files.get(name):
            self._enter(values.script.module, values, reach)

    def _enter(
        self, unit: ast.Module | ast.FunctionDef | ast.ClassDef, values: Values, reach: Reach
    ) -> None:
        if reach > self._entered.get(unit, Reach.NEVER):
            self._entered[unit] = reach
            self._queue.append((unit.body, values, reach))

    def _enter_what_is_named(self) -> None:
        for values in self.files.values():
            for name, unit in values.script.definitions.items():
                if isinstance(values.script.parents[unit], ast.ClassDef):
                    continue
                reach = self._named.get(name, Reach.NEVER)
                self._enter(unit, values, reach)
                for method in unit.body if isinstance(unit, ast.ClassDef) else ():
                    if isinstance(method, ast.FunctionDef):
                        called = Reach.ALWAYS if method.name in _METHODS else Reach.MAYBE
                        self._enter(method, values, min(reach, called))

    def _block(self, body: Sequence[ast.AST], values: Values, reach: Reach) -> Reach:
        """Returns whether the block is left early, once it is entered."""
        leaves = Reach.NEVER
        for node in body:
            leaves = max(leaves, self._node(node, values, min(reach, leaves.opposite)))
        return leaves

    def _node(self, node: ast.AST, values: Values, reach: Reach) -> Reach:
        if not reach or _is_inert(node):
            return Reach.NEVER
        if node not in self.visits or reach > self.visits[node].reach:
            self.visits[node] = Visit(node, values, reach)
        perhaps = min(reach, Reach.MAYBE)
        match node:
            case ast.If() | ast.IfExp():
                return self._branch(node, values, reach)
            case ast.For() if _is_filled(values.of(node.iter)):
                self._node(node.iter, values, reach)
                self._block(node.orelse, values, perhaps)
                return min(self._block(node.body, values, reach), Reach.MAYBE)
            case _ if _may_stop_short(node, values):
                return min(self._children(node, values, perhaps), Reach.MAYBE)
            case ast.BoolOp(values=[first, *rest]):
                self._node(first, values, reach)
                self._block(rest, values, perhaps)
                return Reach.NEVER
            case ast.Import() | ast.ImportFrom():
                self._import(node, values.script, reach)
            case ast.Name(ctx=ast.Load()) | ast.Attribute():
                name = values.script.last_name(node)
                self._named[name] = max(reach, self._named.get(name, Reach.NEVER))
        leaves = self._children(node, values, reach)
        return Reach.ALWAYS if isinstance(node, ast.Return | ast.Continue | ast.Break) else leaves

    def _children(self, node: ast.AST, values: Values, reach: Reach) -> Reach:
        annotation = getattr(node, "annotation", None)
        children = (it for it in ast.iter_child_nodes(node) if it is not annotation)
        return max((self._node(it, values, reach) for it in children), default=Reach.NEVER)

    def _branch(self, node: ast.If | ast.IfExp, values: Values, reach: Reach) -> Reach:
        self._node(node.test, values, reach)
        holds, leaves = values.holds(node.test), Reach.NEVER
        for body, taken in ((node.body, holds), (node.orelse, holds.opposite)):
            left = self._block(
                body if isinstance(body, list) else [body], values, min(reach, taken)
            )
            leaves = max(leaves, min(left, taken))
        return leaves

    def _import(self, node: ast.Import | ast.ImportFrom, script: Script, reach: Reach) -> None:
        roots, modules = self._roots, [alias.name for alias in node.names]
        level = node.level if isinstance(node, ast.ImportFrom) else 0
        if isinstance(node, ast.ImportFrom):
            modules = [".".join(filter(None, (node.module, name))) for name in modules]
        if level:
            roots = [posixpath.normpath(posixpath.join(script.name, *[".."] * level))]
        for module in modules:
            own = [name for root in roots for name in self._files_of(root, module)]
            for name in own:
                self._open(name, reach)
            statement = Import(module, bool(level), tuple(own))
            self.statements.append(Found(statement, script.place(node), reach))

    def _files_of(self, root: str, module: str) -> Iterator[str]:
        """Importing `a.b` runs `a` too."""
        for part in module.split("."):
            root = posixpath.normpath(posixpath.join(root, part))
            yield from filter(self._scripts.tree.has, (f"{root}/__init__.py", f"{root}.py"))


def _may_stop_short(node: ast.AST, values: Values) -> bool:
    """Whether parts of it may not run, or may fail unnoticed."""
    match node:
        case ast.ListComp(generators=[ast.comprehension(iter=items, ifs=[])]):
            return not _is_filled(values.of(items))
        case ast.With():
            return "suppress" in ast.dump(node.items[0])
        case ast.Try(handlers=[_, *_]) | ast.Match() | ast.While() | ast.For() | ast.ListComp():
            return True
    return False


def _is_filled(items: object) -> bool:
    return isinstance(items, tuple) and bool(items)


def _is_inert(node: ast.AST) -> bool:
    """A definition runs only where it is named, and a docstring never does."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
