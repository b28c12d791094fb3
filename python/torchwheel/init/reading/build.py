"""A project's build in one situation, whichever of Python, CMake and meson it is written in."""

import ast
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from torchwheel.init.evidence import Found, Reach
from torchwheel.init.reading import meson
from torchwheel.init.reading.cmake_walk import CMakeWalk, Command
from torchwheel.init.reading.python_walk import Visit, Walk
from torchwheel.init.reading.script import Scripts
from torchwheel.init.reading.situation import Situation
from torchwheel.plan import Project
from torchwheel.system import read_toml, value_at

_CPU_EXTENSIONS = {"CppExtension", "Extension", "Pybind11Extension", "cythonize"}
_MESSAGES = re.compile(r"print|warn\w*|info|log|debug|error|exit|\w*(Error|Exception)")


class Build:
    """What runs when the backend is asked for a wheel."""

    def __init__(self, scripts: Scripts, project: Project, situation: Situation) -> None:
        self.scripts, self.tree = scripts, scripts.tree
        self.project, self.situation = project, situation

    def under(self, situation: Situation) -> "Build":
        return Build(self.scripts, self.project, situation)

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        return read_toml(self.project.pyproject) if self.project.pyproject else {}

    @property
    def pyproject_name(self) -> str:
        return self.project.declared_in.name

    def tool(self, *key: str) -> Any:  # noqa: ANN401
        return value_at(self.project.tool, *key)

    @cached_property
    def traits(self) -> set[str]:
        return self.project.traits

    @cached_property
    def python(self) -> Walk:
        """setup.py, Poetry's or hatch's script or the project's own backend, and their imports."""
        folders = texts_in(value_at(self.pyproject, "build-system", "backend-path"))
        backend = self.project.backend.partition(":")[0].replace(".", "/")
        entries = [f"{it}/{backend}{end}" for it in folders for end in (".py", "/__init__.py")]
        entries += texts_in(self.tool("poetry", "build", "script") or self.tool("poetry", "build"))
        entries += ["setup.py"] if "setuptools" in self.traits or not entries else []
        entries += ["hatch_build.py"] if "hatchling" in self.traits else []
        entries += ["pdm_build.py"] if self.project.backend.startswith("pdm") else []
        if self.traits & {"scikit-build-core", "meson"}:
            entries = []
        entries = [posixpath.normpath(name) for name in entries if self.tree.has(name)]
        roots = dict.fromkeys([".", *folders, *(posixpath.dirname(it) or "." for it in entries)])
        walk = Walk(self.scripts, list(roots), self.situation, calls=True)
        for name in entries:
            walk.start(name)
        return walk

    @property
    def visits(self) -> list[Visit]:
        return list(self.python.visits.values())

    def given_as(self, *keywords: str) -> Iterator[Visit]:
        """The values of keyword arguments, and of the same keys in a dictionary."""
        for visit in self.visits:
            pairs: list[tuple[object, ast.AST]] = []
            match visit.node:
                case ast.keyword(arg=key, value=value):
                    pairs = [(key, value)]
                case ast.Dict(keys=keys, values=items):
                    pairs = [
                        (getattr(k, "value", None), v) for k, v in zip(keys, items, strict=True)
                    ]
                case ast.Assign(
                    targets=[ast.Subscript(slice=ast.Constant() as index)], value=value
                ):
                    pairs = [(index.value, value)]
            yield from (Visit(v, visit.values, visit.reach) for k, v in pairs if k in keywords)

    def texts_behind(self, start: Visit) -> Iterator[Found[str]]:
        """The strings that may go into an expression. The parts of a known whole are left out."""
        parts: set[ast.AST] = set()
        for node in start.script.sources_of(start.node):
            visit = self.python.visits.get(node)
            if not visit or node in parts or isinstance(node, ast.Name):
                continue
            if (text := start.values.text(node)) is not None and not isinstance(node, ast.IfExp):
                parts.update(ast.walk(node))
                yield Found(text, visit.place, min(start.reach, visit.reach))

    @cached_property
    def cmake(self) -> CMakeWalk | None:
        folder = self.tool("scikit-build", "cmake", "source-dir")
        is_run = "cmake" in self.traits or any(it.value == "cmake" for it in self._python_strings)
        if not is_run:
            return None
        if not isinstance(folder, str):
            nearest = min(self.tree.own("CMakeLists.txt"), key=len, default="")
            folder = posixpath.dirname(nearest) or "."
        return CMakeWalk(self.tree, folder, self.situation, self.defines)

    def commands(self, *names: str) -> list[Command]:
        every = self.cmake.commands if self.cmake else []
        return [command for command in every if command.name in names or not names]

    @cached_property
    def defines(self) -> dict[str, str | None]:
        """What the pyproject or a script passes to CMake. None stands for a value not known."""
        defines: dict[str, str | None] = {}
        if self.project.uses_scikit_build_core:
            defines["SKBUILD"] = "2"
        for name, value in table_in(self.tool("scikit-build", "cmake", "define")).items():
            if isinstance(value, dict):
                variable = str(value.get("env"))
                given = self.situation.env.get(variable, value.get("default"))
                defines[name] = None if given is None or self.situation.is_open else str(given)
            else:
                defines[name] = str(value)
        passed = [(text, True) for text in texts_in(self.tool("scikit-build", "cmake", "args"))]
        passed += [(it.value, it.is_sure) for it in self._python_strings]
        for text, is_sure in passed:
            if define := re.fullmatch(r"-D(\w+)(?::\w+)?=(.*)", text):
                # An empty value is the start of a string whose end is not known.
                defines[define[1]] = (define[2] or None) if is_sure else None
        return defines

    def meson_calls(self, function: str) -> list[Found[str]]:
        return list(meson.calls(self.tree, function)) if "meson" in self.traits else []

    @cached_property
    def _python_strings(self) -> list[Found[str]]:
        found: list[Found[str]] = []
        skipped: set[ast.AST] = set()
        for visit in self.visits:
            node = visit.node
            if node in skipped:
                continue
            if isinstance(node, ast.Call) and _MESSAGES.fullmatch(
                visit.script.last_name(node.func)
            ):
                skipped.update(ast.walk(node))
            is_text = isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp)
            if is_text and (text := visit.values.text(node)) is not None:
                skipped.update(ast.walk(node))
                found.append(Found(text, visit.place, visit.reach))
        return found

    @cached_property
    def strings(self) -> list[Found[str]]:
        """Whatever may end up on a command line. Messages and probes are left out."""
        found = list(self._python_strings)
        for command in self.commands():
            if not command.name.startswith(("message", "check_", "option")):
                found += [Found(it, command.place, command.reach) for it in command.arguments]
        for call in self.meson_calls(r"(?:add_\w+_arguments|extension_module|\w*library)"):
            found += [Found(it, call.place, call.reach) for it in meson.strings(call.value)]
        for text in texts_in(self.tool("scikit-build", "cmake")):
            found.append(Found(text, self.tree.place_of(self.pyproject_name, text)))
        return found

    def _uses(self, names: set[str]) -> list[Found[str]]:
        """Where one of these classes is called, or is put aside to be called perhaps."""
        found = []
        for visit in self.visits:
            name = visit.script.last_name(visit.node)
            if name not in names or visit.script.dotted(visit.node) in visit.script.feeds:
                continue  # `Extension` can be the script's own variable
            parent = visit.script.parents[visit.node]
            if isinstance(parent, ast.Call) and parent.func is visit.node:
                found.append(Found(name, visit.place, visit.reach))
            elif not isinstance(parent, ast.Compare):
                found.append(Found(name, visit.place, Reach.MAYBE))
        return found

    @cached_property
    def cpu_code(self) -> list[Found[str]]:
        """Where a script declares an extension that needs no CUDA."""
        return self._uses(_CPU_EXTENSIONS)

    @cached_property
    def cuda_code(self) -> list[Found[str]]:
        """Where the build asks for CUDA."""
        found = self._uses({"CUDAExtension"})
        for command in self.commands("project", "enable_language", "find_package"):
            words = set(command.arguments)
            if command.name == "find_package" and "REQUIRED" not in words:
                continue
            if words & {"CUDA", "CUDAToolkit"}:
                found.append(Found(f"{command.name}(CUDA)", command.place, command.reach))
        for call in self.meson_calls("(?:project|add_languages)"):
            if "cuda" in meson.strings(call.value):
                reach = Reach.MAYBE if meson.keyword(call.value, "required") else call.reach
                found.append(Found("the language cuda", call.place, reach))
        return found


def texts_in(value: object) -> list[str]:
    """The strings in a value of a table that nothing has validated."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in texts_in(item)]
    return [value] if isinstance(value, str) else []


def table_in(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
