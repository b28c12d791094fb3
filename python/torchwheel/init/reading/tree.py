"""The files of a project, each read once."""

import configparser
import contextlib
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from torchwheel.init import tables
from torchwheel.init.evidence import Caution, Found, Place, Reach
from torchwheel.system import read_text
from torchwheel.system.git import Checkout

HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh")
SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu")
_LARGEST_SCRIPT, _LARGEST_SOURCE = 200 << 10, 1 << 20  # nobody writes more by hand
_C_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.){0,500}"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_DIRECTIVE = re.compile(r'[ \t]*#[ \t]*(if|endif|include[ \t]*([<"][^>"]+))')


class Tree:
    """What a build would be given. Names are relative to `folder`, with slashes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkout = Checkout.scan(folder, folder)
        prefix = f"{folder.relative_to(self.checkout.top)}/".removeprefix("./")
        self.files = [n.removeprefix(prefix) for n in self.checkout.files if n.startswith(prefix)]
        self.unreadable: dict[str, Caution] = {}
        self._texts: dict[str, str] = {}
        self._code: dict[str, str] = {}
        self._includes: dict[str, list[Found[str]]] = {}

    def has(self, name: str) -> bool:
        try:
            return (self.folder / name).is_file()
        except OSError:  # a string from a script can be too long for a name
            return False

    def text(self, name: str) -> str:
        """With plain line ends. Empty if the file is absent or too large."""
        if name not in self._texts:
            self._texts[name] = re.sub(r"\r\n?", "\n", self._read(name))
        return self._texts[name]

    def _read(self, name: str) -> str:
        path = self.folder / name
        if not self.has(name):
            return ""
        is_source = name.endswith(SOURCES + HEADERS)
        if path.stat().st_size > (_LARGEST_SOURCE if is_source else _LARGEST_SCRIPT):
            if not is_source:
                self.give_up(Place(name), f"it is larger than {_LARGEST_SCRIPT >> 10} KiB")
            return ""
        with contextlib.suppress(ValueError):
            return read_text(path)
        try:
            return path.read_text("latin-1")  # all that matters here is ASCII
        except OSError as error:
            self.give_up(Place(name), str(error.strerror))
            return ""

    def give_up(self, place: Place, reason: str) -> None:
        fix = "fix it if it is broken, and check torchwheel.toml against it"
        self.unreadable[place.file] = Caution(place, f"was not read: {reason}", fix)

    def place_of(self, name: str, *words: str) -> Place:
        """The first line that has all the words, since TOML and INI parsers keep no lines."""
        for number, line in enumerate(self.text(name).split("\n"), 1):
            if all(word in line for word in words) and not line.lstrip().startswith("#"):
                return Place(name, number)
        return Place(name)

    def ini(self, name: str) -> configparser.RawConfigParser:
        parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
        with contextlib.suppress(configparser.Error):
            parser.read_string(self.text(name))
        return parser

    def own(self, *suffixes: str, vendored: bool = False) -> list[str]:
        """The files outside tests, examples and the like, and by default outside vendored code."""
        kinds = ["aside"] if vendored else ["aside", "vendored"]
        names = (name for name in self.files if name.endswith(suffixes))
        return [name for name in names if not any(lies_in(kind, name) for kind in kinds)]

    def native_code(self, *, gpu: bool) -> list[str]:
        names = self.own(*SOURCES, *HEADERS)
        return [name for name in names if gpu or not name.endswith((".cu", ".cuh"))]

    def code(self, name: str) -> str:
        """A C++ or CUDA file without its comments. Lines keep their numbers."""

        def blank(found: re.Match[str]) -> str:
            return found[0] if found[0].startswith('"') else "\n" * found[0].count("\n")

        if name not in self._code:
            self._code[name] = _C_COMMENT.sub(blank, self.text(name))
        return self._code[name]

    @cached_property
    def includes_torch(self) -> bool:
        headers = (it for name in self.own(*SOURCES, *HEADERS) for it in self.includes(name))
        return any(it.value[1:].startswith(("torch/", "ATen/", "c10/")) for it in headers)

    def includes(self, name: str) -> list[Found[str]]:
        """Each header, after its opening `<` or `"`. One under an `#if` is not sure."""
        if name not in self._includes:
            self._includes[name] = list(self._find_includes(name))
        return self._includes[name]

    def _find_includes(self, name: str) -> Iterator[Found[str]]:
        depth = 0
        for number, line in enumerate(self.code(name).split("\n"), 1):
            if not (directive := _DIRECTIVE.match(line)):
                continue
            if directive[2]:
                yield Found(
                    directive[2], Place(name, number), Reach.MAYBE if depth else Reach.ALWAYS
                )
            else:
                depth += 1 if directive[1] == "if" else -1


def lies_in(kind: str, name: str) -> bool:
    """Whether a file is below a folder of a kind that `tables.toml` lists."""
    return any(tables.matches("folders", kind, part) for part in name.split("/")[:-1])


def beside(name: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))


def place_in(name: str, text: str, offset: int) -> Place:
    return Place(name, text.count("\n", 0, offset) + 1)
