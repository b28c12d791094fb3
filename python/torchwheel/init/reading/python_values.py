"""The value of a Python expression in a build on Linux, where the text alone tells it."""

import ast
import contextlib
import operator
import posixpath
from collections.abc import Callable, Mapping
from typing import Any

from torchwheel.init.evidence import Reach
from torchwheel.init.reading.script import Script
from torchwheel.init.reading.situation import Situation
from torchwheel.variants import host

UNKNOWN: Any = object()
_SOMETHING: Any = object()  # true and not None, but no more is known
_Locals = Mapping[str, Any]

# A script can double a string or its work on every line.
_MOST_STEPS, _DEEPEST, _LONGEST = 2000, 60, 10_000
_COMPARISONS: dict[type, Callable[[Any, Any], object]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "bool": bool,
    "int": int,
    "str": str,
    "path.join": posixpath.join,
    "platform.system": lambda: "Linux",
    "platform.machine": lambda: host().machine,
}
_STRING_METHODS = {"lower", "upper", "strip", "startswith", "endswith", "split", "replace"}
_PYTHONS = ((3, 9, 0), (3, 99, 0))  # the Python is yet to be chosen, but lies between these


def environment_read(script: Script, node: ast.AST) -> tuple[ast.expr, ast.expr | None] | None:
    """The variable's name and its default, if the node reads one."""
    match node:
        case ast.Call(args=[name, *rest]):
            if script.dotted(node.func).endswith(("getenv", "environ.get", "environ.pop")):
                return name, next(iter([*rest, *(it.value for it in node.keywords)]), None)
        case ast.Subscript(ctx=ast.Load()) if script.last_name(node.value) == "environ":
            return node.slice, None
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[items]):
            if script.last_name(items) == "environ":
                return node.left, None
    return None


def argument_read(script: Script, node: ast.AST) -> str | None:
    """The option, if the node is `"--cuda" in sys.argv`."""
    match node:
        case ast.Compare(ast.Constant(value=str(option)), [ast.In() | ast.NotIn()], [items]):
            if script.last_name(items) == "argv" and option.startswith("--"):
                return option
    return None


class Values:
    """Only the few functions above are ever called, and only on plain constants."""

    def __init__(self, script: Script, situation: Situation, *, is_main: bool = False) -> None:
        self.script = script
        self.situation = situation
        self._steps = self._depth = 0
        self._known: dict[str, Any] = {
            "__name__": "__main__" if is_main else script.name,
            "TYPE_CHECKING": False,
            "sys.platform": "linux",
            "os.name": "posix",
            "IS_WINDOWS": False,
            "IS_HIP_EXTENSION": False,
            "ROCM_HOME": None,
            "version.hip": None,
        }
        if not situation.is_open:
            toolkit = _SOMETHING if situation.gpu else None
            self._known |= {"CUDA_HOME": toolkit, "version.cuda": toolkit}
            self._known |= dict.fromkeys(("cuda.is_available()", "torch.has_cuda"), situation.gpu)

    def of(self, node: ast.AST, local: _Locals | None = None) -> Any:  # noqa: ANN401
        self._steps = 0
        return self._value(node, local or {})

    def text(self, node: ast.AST | None, local: _Locals | None = None) -> str | None:
        value = node and self.of(node, local)
        return value if isinstance(value, str) else None

    def holds(self, test: ast.AST) -> Reach:
        return _truth(self.of(test))

    def _value(self, node: ast.AST, local: _Locals) -> Any:  # noqa: ANN401
        self._steps += 1
        if self._steps > _MOST_STEPS or self._depth > _DEEPEST:
            return UNKNOWN
        self._depth += 1
        value = UNKNOWN
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            value = self._compute(node, local)
        self._depth -= 1
        return UNKNOWN if isinstance(value, str | tuple) and len(value) > _LONGEST else value

    def _plain(self, node: ast.AST, local: _Locals) -> Any:  # noqa: ANN401
        """Raises ValueError unless the value is known in full."""
        value = self._value(node, local)
        if value is UNKNOWN or value is _SOMETHING:
            raise ValueError
        return value

    def _compute(self, node: ast.AST, local: _Locals) -> Any:  # noqa: ANN401, C901, PLR0911
        if read := environment_read(self.script, node):
            return self._variable(node, *read, local)
        match node:
            case ast.Constant():
                return node.value
            case ast.Name() | ast.Attribute():
                return self._name(node, local)
            case ast.Tuple() | ast.List() | ast.Set():
                return tuple(self._plain(item, local) for item in node.elts)
            case ast.JoinedStr():
                return "".join(self._plain(part, local) for part in node.values)
            case ast.FormattedValue(format_spec=None, conversion=-1):
                return str(self._plain(node.value, local))
            case ast.BinOp(op=ast.Add()):
                return self._plain(node.left, local) + self._plain(node.right, local)
            case ast.UnaryOp(op=ast.Not()):
                operand = self._value(node.operand, local)
                return UNKNOWN if operand is UNKNOWN else not operand
            case ast.BoolOp():
                return self._either(node, local)
            case ast.IfExp() if (test := self._value(node.test, local)) is not UNKNOWN:
                return self._value(node.body if test else node.orelse, local)
            case ast.Compare(ops=[op], comparators=[right]) if type(op) in _COMPARISONS:
                return self._compare(node, _COMPARISONS[type(op)], right, local)
            case ast.Call():
                return self._call(node, local)
        return UNKNOWN

    def _compare(
        self, node: ast.Compare, test: Callable[..., object], right: ast.AST, local: _Locals
    ) -> Any:  # noqa: ANN401
        if (option := argument_read(self.script, node)) and not self.situation.is_open:
            return test(option, self.situation.options)
        other = self._plain(right, local)
        if self.script.last_name(node.left) == "version_info":
            oldest, newest = (test(python, other) for python in _PYTHONS)
            return oldest if oldest == newest else UNKNOWN
        left = (self._value if other is None else self._plain)(node.left, local)
        return UNKNOWN if left is UNKNOWN else test(left, other)

    def _variable(
        self, node: ast.AST, name: ast.expr, default: ast.expr | None, local: _Locals
    ) -> Any:  # noqa: ANN401
        variable, env = str(self._plain(name, local)), self.situation.env
        if not self.situation.knows(variable):
            return UNKNOWN
        if isinstance(node, ast.Compare):
            return (variable in env) == isinstance(node.ops[0], ast.In)
        return env.get(variable, default and self._value(default, local))

    def _name(self, node: ast.Name | ast.Attribute, local: _Locals) -> Any:  # noqa: ANN401
        if isinstance(node, ast.Name) and node.id in local:
            return local[node.id]
        if isinstance(node, ast.Name) and node.id in self.script.feeds:
            value = self.script.only_value(node.id)
            return self._value(value, {}) if value else UNKNOWN
        return _by_ending(self._known, self.script.dotted(node))

    def _either(self, node: ast.BoolOp, local: _Locals) -> Any:  # noqa: ANN401
        """One operand can decide the truth although an earlier one is unknown."""
        deciding, in_doubt, value = isinstance(node.op, ast.Or), False, UNKNOWN
        for operand in node.values:
            value = self._value(operand, local)
            if value is UNKNOWN:
                in_doubt = True
            elif bool(value) == deciding:
                return UNKNOWN if in_doubt and not isinstance(value, bool) else value
        return UNKNOWN if in_doubt else value

    def _call(self, node: ast.Call, local: _Locals) -> Any:  # noqa: ANN401
        name = self.script.dotted(node.func)
        if (known := _by_ending(self._known, f"{name}()")) is not UNKNOWN:
            return known
        arguments = [self._plain(argument, local) for argument in node.args]
        if isinstance(helper := self.script.definitions.get(name), ast.FunctionDef):
            given = bound_arguments(helper, node)
            return self._run(helper.body, {k: self._value(it, local) for k, it in given.items()})
        if isinstance(node.func, ast.Attribute) and node.func.attr in _STRING_METHODS:
            text = self._plain(node.func.value, local)
            if node.func.attr == "replace" and len(text) * len(str(arguments)) > _LONGEST:
                return UNKNOWN
            result = getattr(str, node.func.attr)(text, *arguments)
            return tuple(result) if isinstance(result, list) else result
        function = _by_ending(_FUNCTIONS, name)
        return UNKNOWN if function is UNKNOWN else function(*arguments)

    def _run(self, body: list[ast.stmt], local: dict[str, Any]) -> Any:  # noqa: ANN401
        """What a function returns, if it only assigns, branches and prints."""
        pending = list(body)
        while pending:
            match statement := pending.pop(0):
                case ast.Return(value=ast.expr() as value):
                    return self._value(value, local)
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    local[name] = self._value(value, local)
                case ast.If() if (test := self._value(statement.test, local)) is not UNKNOWN:
                    pending[:0] = statement.body if test else statement.orelse
                case ast.Expr(value=ast.Constant() | ast.Call(func=ast.Name(id="print"))):
                    pass
                case _:
                    break
        return UNKNOWN


def bound_arguments(function: ast.FunctionDef, call: ast.Call) -> dict[str, ast.expr]:
    """What each parameter is given, or else its default."""
    signature = function.args
    names = [it.arg for it in (*signature.posonlyargs, *signature.args)]
    bound = dict(zip(reversed(names), reversed(signature.defaults), strict=False))
    for parameter, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
        bound |= {parameter.arg: default} if default else {}
    bound |= dict(zip(names, call.args, strict=False))
    return bound | {it.arg: it.value for it in call.keywords if it.arg}


def _truth(value: object) -> Reach:
    return Reach.MAYBE if value is UNKNOWN else Reach.of(value)


def _by_ending(table: Mapping[str, Any], dotted: str) -> Any:  # noqa: ANN401
    """People import the same thing by longer and shorter names."""
    parts = dotted.split(".")
    return table.get(".".join(parts[-2:]), table.get(parts[-1], UNKNOWN))
