"""Which of a project's CMake commands run, and with what arguments."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass

from torchwheel.init.evidence import Place, Reach
from torchwheel.init.reading import cmake_syntax as syntax
from torchwheel.init.reading.situation import Situation
from torchwheel.init.reading.tree import Tree, lies_in

_MOST_FILES, _DEEPEST, _LONGEST = 200, 20, 10_000
_ROOT = "<project>"  # stands for the project's folder in a path
_BLOCKS = {"if", "foreach", "while", "function", "macro"}
_ON_LINUX = dict.fromkeys(("WIN32", "APPLE", "MSVC", "MINGW", "ANDROID", "EMSCRIPTEN"), "0") | {
    "UNIX": "1",
    "LINUX": "1",
    "CMAKE_SYSTEM_NAME": "Linux",
}
# A command's name and first argument, and the variable that then tells whether there is CUDA.
_FINDS_CUDA = {
    ("check_language", "CUDA"): "CMAKE_CUDA_COMPILER",
    ("find_package", "CUDA"): "CUDA_FOUND",
    ("find_package", "CUDAToolkit"): "CUDAToolkit_FOUND",
}
# Those that set no variable that they name. After any other, such a variable is unknown.
_HARMLESS = re.compile(r"message|mark_as_advanced|(add|target)_\w+|set_\w*propert\w+")


@dataclass(frozen=True)
class Command:
    """One that runs, or may. References are expanded where their value is known."""

    name: str
    arguments: tuple[str, ...]
    place: Place
    reach: Reach

    def after(self, keyword: str) -> str:
        following = self.arguments[1:]
        return dict(zip(self.arguments, following, strict=False)).get(keyword, "")

    @property
    def option(self) -> tuple[str, str] | None:
        """The name and the default, if it declares a variable for users to set."""
        match self.name, self.arguments:
            case "option" | "cmake_dependent_option", [name, _, *rest]:
                return name, rest[0] if rest else "OFF"
            case "set", [name, default, "CACHE", "BOOL" | "STRING", *rest] if "FORCE" not in rest:
                return name, default
        return None


@dataclass
class _Block:
    reach: Reach  # of the branch at hand
    remaining: Reach  # of whatever branch comes next
    first: int = 0  # the index of its first command


class CMakeWalk:
    """Follows `add_subdirectory` and `include`. A function's body counts as perhaps run."""

    def __init__(
        self, tree: Tree, folder: str, situation: Situation, defines: Mapping[str, str | None]
    ) -> None:
        self.commands: list[Command] = []
        self.conditions: list[Command] = []  # each `if` and `elseif`, as it is written
        self.files: list[str] = []
        self.absent: list[Command] = []  # subdirectories that have no CMakeLists.txt
        self._tree, self._situation = tree, situation
        self._variables: dict[str, str | None] = {**_ON_LINUX, **defines, **situation.options}
        self._variables["CMAKE_SOURCE_DIR"] = f"{_ROOT}/{folder}"
        self._file(_within(folder, "CMakeLists.txt"), folder, Reach.ALWAYS, 0)

    def _lookup(self, name: str) -> str | None:
        if variable := re.fullmatch(r"ENV\{(\w+)\}", name):
            is_known = self._situation.knows(variable[1])
            return self._situation.env.get(variable[1], "") if is_known else None
        return self._variables.get(name)

    def _file(self, name: str, folder: str, reach: Reach, depth: int) -> None:
        if name in self.files or len(self.files) >= _MOST_FILES or depth > _DEEPEST:
            return
        self.files.append(name)
        blocks = [_Block(reach, Reach.NEVER)]
        here = {
            "CMAKE_CURRENT_SOURCE_DIR": f"{_ROOT}/{folder}",
            "CMAKE_CURRENT_LIST_DIR": f"{_ROOT}/{posixpath.dirname(name) or '.'}",
        }
        for verb, written, line in syntax.parse(self._tree.text(name)):
            if len(blocks) > _DEEPEST * 5:
                self._tree.give_up(Place(name, line), "it is nested too deeply")
                return
            self._variables |= here
            arguments = tuple(syntax.expand(it, self._lookup)[:_LONGEST] for it in written)
            if verb in {"if", "elseif"} and reach:
                self.conditions.append(Command(verb, tuple(written), Place(name, line), reach))
            if self._steer(verb, arguments, blocks):
                continue
            if now := min(reach, blocks[-1].reach):
                command = Command(verb, arguments, Place(name, line), now)
                self.commands.append(command)
                self._assign(command)
                self._descend(command, folder, depth + 1)
                reach = min(reach, now.opposite) if verb == "return" else reach

    def _steer(self, verb: str, arguments: tuple[str, ...], blocks: list[_Block]) -> bool:
        """False if the command neither opens nor closes a block or a branch."""
        closes = verb.startswith("end") and verb[3:] in _BLOCKS
        if closes or verb in {"elseif", "else"}:
            # What a branch sets is known after it only if the branch is sure to be taken.
            for command in self.commands[blocks[-1].first :]:
                if command.name == "set" and command.reach is Reach.MAYBE:
                    self._variables |= dict.fromkeys(command.arguments[:1])
        if verb in _BLOCKS:
            outer = blocks[-1].reach
            blocks.append(_Block(min(outer, Reach.MAYBE), outer, len(self.commands)))
        if verb in {"if", "elseif", "else"}:
            holds = Reach.ALWAYS if verb == "else" else syntax.holds(arguments, self._lookup)
            remaining, first = blocks[-1].remaining, len(self.commands)
            blocks[-1] = _Block(min(remaining, holds), min(remaining, holds.opposite), first)
            return True
        if closes and len(blocks) > 1:
            blocks.pop()
        return closes or verb in _BLOCKS

    def _assign(self, command: Command) -> None:
        if option := command.option:
            name, default = option
            is_known = syntax.is_known(default) and not self._situation.is_open
            self._variables.setdefault(name, default if is_known else None)
        elif command.name == "set" and command.arguments:
            name, *items = command.arguments
            value = ";".join(items[: items.index("CACHE")] if "CACHE" in items else items)
            self._variables[name] = value if syntax.is_known(value) else None
        elif found := _FINDS_CUDA.get((command.name, next(iter(command.arguments), ""))):
            is_known = command.reach is Reach.ALWAYS and not self._situation.is_open
            self._variables[found] = ("ON" if self._situation.gpu else "") if is_known else None
        elif command.name == "project":
            self._variables["PROJECT_SOURCE_DIR"] = self._variables["CMAKE_CURRENT_SOURCE_DIR"]
        elif not _HARMLESS.fullmatch(command.name):
            self._variables |= {it: None for it in command.arguments if it in self._variables}

    def _descend(self, command: Command, folder: str, depth: int) -> None:
        target = command.arguments[0] if command.arguments else ""
        if not target or not syntax.is_known(target) or target.startswith("/"):
            return
        if command.name == "add_subdirectory":
            inner = _within(folder, target)
            name = _within(inner, "CMakeLists.txt")
            if command.reach is Reach.MAYBE and lies_in("aside", name):
                return
            if self._tree.has(name):
                self._file(name, inner, command.reach, depth)
            else:
                self.absent.append(Command(command.name, (inner,), command.place, command.reach))
        elif command.name == "include":
            names = (_within(folder, target), _within(folder, f"cmake/{target}.cmake"))
            for name in filter(self._tree.has, names):
                self._file(name, folder, command.reach, depth)


def _within(folder: str, path: str) -> str:
    is_rooted = path.startswith(_ROOT)
    return posixpath.normpath(f".{path.removeprefix(_ROOT)}" if is_rooted else f"{folder}/{path}")
