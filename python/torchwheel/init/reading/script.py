"""A parsed Python file, and where each of its names gets a value."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator

from torchwheel.init.evidence import Place
from torchwheel.init.reading.tree import Tree

_DEEPEST = 150  # the readers recurse
_GROWING = {"append", "extend", "insert", "add", "update"}


class Script:
    """Scopes are not told apart, so a name that two functions bind has no one value."""

    def __init__(self, name: str, module: ast.Module) -> None:
        self.name = name
        self.module = module
        self.parents: dict[ast.AST, ast.AST] = {}
        self.definitions: dict[str, ast.FunctionDef | ast.ClassDef] = {}
        self.feeds: dict[str, list[ast.AST]] = defaultdict(list)  # all that goes into a name
        self.uses: dict[str, list[ast.Name]] = defaultdict(list)
        self.aliases: dict[str, str] = {}
        for node in ast.walk(module):
            self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            self._note(node)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.FunctionDef() | ast.ClassDef():
                self.definitions[node.name] = node
            case ast.Name(ctx=ast.Load()):
                self.uses[node.id].append(node)
            case ast.alias(asname=str(alias)):
                self.aliases[alias] = node.name
            case ast.Assign(targets=[ast.Name(id=alias)]) if _is_environ(node.value):
                self.aliases[alias] = "os.environ"
            case ast.arg():
                self.feeds[node.arg].append(node)
        for target, value in _bindings(node):
            for name in ast.walk(target):
                if isinstance(name, ast.Name):
                    self.feeds[name.id].append(value)

    def place(self, node: ast.AST) -> Place:
        return Place(self.name, getattr(node, "lineno", 0))

    def only_value(self, name: str) -> ast.AST | None:
        """What a name is assigned, if that happens once and nothing else changes it."""
        if len(feeds := self.feeds.get(name, [])) != 1:
            return None
        match self.parents.get(feeds[0]):
            case ast.Assign(targets=targets) if all(isinstance(t, ast.Name) for t in targets):
                return feeds[0]
            case ast.AnnAssign(target=ast.Name()):
                return feeds[0]
        return None

    def dotted(self, node: ast.AST) -> str:
        """Such as `os.environ.get`, with any alias undone. What is not a name is left out."""
        if isinstance(node, ast.Attribute):
            return f"{self.dotted(node.value)}.{node.attr}"
        return self.aliases.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def last_name(self, node: ast.AST) -> str:
        return self.dotted(node).rpartition(".")[2]

    def sources_of(self, start: ast.AST) -> Iterator[ast.AST]:
        """Every node that may go into an expression, through variables and functions."""
        seen, queue = {start}, [start]
        for node in queue:
            yield node
            further = list(ast.iter_child_nodes(node))
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                further += self.feeds.get(node.id, [])
                further += [self.definitions[node.id]] if node.id in self.definitions else []
            queue += [it for it in further if it not in seen]
            seen.update(further)


def _bindings(node: ast.AST) -> list[tuple[ast.AST, ast.AST]]:
    match node:
        case ast.Assign():
            return [(_holder(target), node.value) for target in node.targets]
        case ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr() if node.value:
            return [(_holder(node.target), node.value)]
        case ast.For() | ast.comprehension():
            return [(node.target, node.iter)]
        case ast.withitem(optional_vars=ast.expr() as target):
            return [(target, node.context_expr)]
        case ast.Call(func=ast.Attribute(value=holder, attr=method)) if method in _GROWING:
            return [(_holder(holder), argument) for argument in node.args]
    return []


def _is_environ(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=copied, attr="copy")):
            return _is_environ(copied)
    return isinstance(node, ast.Attribute) and node.attr == "environ"


def _holder(target: ast.AST) -> ast.AST:
    """`flags` in `flags["nvcc"]`."""
    return _holder(target.value) if isinstance(target, ast.Subscript) else target


class Scripts:
    """Parses each file once. One that cannot be parsed is empty, and the tree is told why."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._parsed: dict[str, Script] = {}

    def get(self, name: str) -> Script:
        if name not in self._parsed:
            self._parsed[name] = Script(name, self._parse(name) or ast.Module([], []))
        return self._parsed[name]

    def _parse(self, name: str) -> ast.Module | None:
        line, reason = 0, "it is nested too deeply"
        try:
            with warnings.catch_warnings(action="ignore"):  # about the project's escape sequences
                module = ast.parse(self.tree.text(name))
            if _depth(module) <= _DEEPEST:
                return module
        except SyntaxError as error:
            line, reason = error.lineno or 0, f"this Python cannot parse it ({error.msg})"
        except ValueError as error:
            reason = str(error)
        except (RecursionError, MemoryError):
            pass
        self.tree.give_up(Place(name, line), reason)
        return None


def _depth(module: ast.Module) -> int:
    level: list[ast.AST] = [module]
    depth = 0
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth
