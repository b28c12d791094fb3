"""The environment variables and options that a build reads, and the values that it expects."""

import ast
import enum
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from torchwheel.init import tables
from torchwheel.init.evidence import Place
from torchwheel.init.reading import cmake_syntax, meson
from torchwheel.init.reading.build import Build, table_in
from torchwheel.init.reading.python_values import (
    Values,
    argument_read,
    bound_arguments,
    environment_read,
)
from torchwheel.init.reading.python_walk import Visit
from torchwheel.init.reading.tree import place_in
from torchwheel.system import value_at


class Kind(enum.Enum):
    """How a switch is set."""

    ENV = enum.auto()
    CMAKE = enum.auto()
    MESON = enum.auto()
    ARGUMENT = enum.auto()  # of setup.py


@dataclass(frozen=True)
class Switch:
    """`default` is None if it is computed, and `compared` has what the value is tested against."""

    name: str
    kind: Kind
    place: Place
    default: str | None = ""
    compared: tuple[str, ...] = ()

    @property
    def role(self) -> str:
        """The row of `tables.toml` that its name matches."""
        rows, name = tables.table("switches"), self.name.strip("-").replace("-", "_")
        return next((row for row in rows if tables.matches("switches", row, name)), "")

    @property
    def state(self) -> bool | None:
        """Whether it is on when left alone, if that is known."""
        if self.default != "":
            return _meaning(self.default or "")
        # `getenv("USE_CUDA") != "0"` is on unless it is set.
        return self.role == "gpu" and {*map(_meaning, self.compared)} == {False}

    @property
    def is_boolean(self) -> bool:
        words = [word for word in (*self.compared, self.default) if word and word != "auto"]
        return not words or any(_meaning(word) is not None for word in words)

    def spelled(self, *, on: bool) -> str:
        """In the build's own spelling."""
        words = [*self.compared, self.default or ""]
        if exact := [word for word in words if _meaning(word) is on]:
            return exact[0]
        for yes, no in tables.table("spellings").items():
            for word in words:
                if word.lower() in {yes, no}:
                    other = str(yes if on else no)
                    return other.upper() if word.isupper() else other
        return "1" if on else "0"


def _meaning(word: str) -> bool | None:
    spellings = tables.table("spellings")
    return (
        True if word.lower() in spellings else False if word.lower() in spellings.values() else None
    )


def find_switches(build: Build) -> list[Switch]:
    """Each once, at its first place and with all that it is compared with."""
    merged: dict[tuple[str, Kind], Switch] = {}
    readers = (_in_python, _in_cmake, _undeclared_in_cmake, _in_scikit_build, _in_meson)
    for switch in (switch for read in readers for switch in read(build)):
        pattern = r"[\w-]+" if switch.kind in {Kind.MESON, Kind.ARGUMENT} else r"[A-Za-z_]\w*"
        if re.fullmatch(pattern, switch.name, re.ASCII):
            first = merged.get((switch.name, switch.kind), replace(switch, compared=()))
            compared = tuple(dict.fromkeys(first.compared + switch.compared))
            merged[switch.name, switch.kind] = replace(first, compared=compared)
    return list(merged.values())


def _in_python(build: Build) -> Iterator[Switch]:
    for visit in build.visits:
        if read := environment_read(visit.script, visit.node):
            name, default = visit.values.text(read[0]) or "", _default(visit.values, read[1])
            yield Switch(name, Kind.ENV, visit.place, default, _compared(visit.values, visit.node))
        elif option := argument_read(visit.script, visit.node):
            # Setuptools refuses an option that the script leaves there.
            if re.search(r"argv\.(remove|pop)\(", build.tree.text(visit.script.name)):
                yield Switch(option, Kind.ARGUMENT, visit.place)
        elif isinstance(visit.node, ast.Call):
            for values in build.python.files.values():
                yield from _through_helper(visit, visit.node, values)


def _through_helper(visit: Visit, call: ast.Call, home: Values) -> Iterator[Switch]:
    """A call of a function in `home` that reads the variable which its argument names."""
    helper = home.script.definitions.get(visit.script.last_name(call.func))
    if not isinstance(helper, ast.FunctionDef) or not (call.args or call.keywords):
        return
    given = bound_arguments(helper, call)
    for node in ast.walk(helper):
        name, default = environment_read(home.script, node) or (None, None)
        if not name or home.text(name):
            continue
        passed = given.get(default.id) if isinstance(default, ast.Name) else None
        passed = passed or given.get("default")
        value = _default(visit.values, passed) if passed else _default(home, default)
        compared = _compared(home, node) + _compared(visit.values, call)
        variable = home.text(name, {key: visit.values.of(it) for key, it in given.items()})
        yield Switch(variable or "", Kind.ENV, visit.place, value, compared)


def _default(values: Values, node: ast.AST | None) -> str | None:
    value = values.of(node) if node else None
    if isinstance(value, int):
        return "1" if value else "0"
    return "" if value is None else value if isinstance(value, str) else None


def _compared(values: Values, read: ast.AST) -> tuple[str, ...]:
    """Follows the value through calls such as `.lower()` and through variables."""
    script, found, queue, seen = values.script, [], [read], set()
    for node in queue:
        match parent := script.parents.get(node):
            case ast.Compare():
                sides = [values.of(side) for side in (parent.left, *parent.comparators)]
                found += _words(sides)
            case ast.Attribute() | ast.Call() | ast.BoolOp(values=[_, ast.Constant()]):
                queue.append(parent)
            case ast.Assign(targets=[ast.Name(id=name)]) if name not in seen:
                seen.add(name)
                queue += script.uses.get(name, [])
    return tuple(found)


def _words(values: Iterable[object]) -> list[str]:
    items = [item for it in values for item in (it if isinstance(it, tuple) else [it])]
    return [item for item in items if isinstance(item, str)]


def _in_cmake(build: Build) -> Iterator[Switch]:
    # A variable is harmless if CMake turns out not to run, so the top file is always read.
    for name in build.cmake.files if build.cmake else ["CMakeLists.txt"]:
        text = cmake_syntax.without_comments(build.tree.text(name))
        for read in re.finditer(r'ENV\{(\w+)\}(?:"?\s+STREQUAL\s+"?(\w+))?', text):
            compared: tuple[str, ...] = (read[2],) if read[2] else ()
            yield Switch(read[1], Kind.ENV, place_in(name, text, read.start()), "", compared)
    for command in build.commands():
        if option := command.option:
            default = build.defines.get(option[0], option[1])
            is_known = default is not None and cmake_syntax.is_known(default)
            is_boolean = command.name != "set" or "BOOL" in command.arguments
            compared = ("ON", "OFF") if is_boolean else _compared_in_cmake(build, option[0])
            yield Switch(
                option[0], Kind.CMAKE, command.place, default if is_known else None, compared
            )


def _compared_in_cmake(build: Build, name: str) -> tuple[str, ...]:
    tests = (" ".join(it.arguments) for it in (build.cmake.conditions if build.cmake else ()))
    return tuple(re.findall(rf"\b{re.escape(name)}\}}? STREQUAL (\w+)", "\n".join(tests)))


def _undeclared_in_cmake(build: Build) -> Iterator[Switch]:
    """`if(WITH_CUDA)` needs no `option`. One that any command names may be computed instead."""
    named = {word for command in build.commands() for word in command.arguments}
    for condition in build.cmake.conditions if build.cmake else ():
        for word in sorted({*condition.arguments} - named - build.defines.keys()):
            switch = Switch(word, Kind.CMAKE, condition.place, "OFF", ("ON", "OFF"))
            if switch.role == "gpu":
                yield switch


def _in_scikit_build(build: Build) -> Iterator[Switch]:
    defaults = {}
    for define in table_in(build.tool("scikit-build", "cmake", "define")).values():
        if variable := value_at(define, "env"):
            defaults[str(variable)] = str(define.get("default", ""))
    overrides = build.tool("scikit-build", "overrides")
    for override in overrides if isinstance(overrides, list) else ():
        defaults |= dict.fromkeys(table_in(value_at(override, "if", "env")), "")
    for name, default in defaults.items():
        yield Switch(name, Kind.ENV, build.tree.place_of(build.pyproject_name, name), default)


def _in_meson(build: Build) -> Iterator[Switch]:
    kinds = {"boolean": ("true", "false"), "feature": ("enabled", "disabled")}
    for call in build.meson_calls("option"):
        words = meson.strings(call.value)
        if compared := kinds.get(meson.keyword(call.value, "type")):
            default = meson.keyword(call.value, "value") or None
            yield Switch(words[0] if words else "", Kind.MESON, call.place, default, compared)
