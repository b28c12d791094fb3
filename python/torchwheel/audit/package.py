"""What a wheel's Python files say about its libraries and modules. None of them is run."""

import ast
import functools
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple, Self

from torchwheel.wheel.built import installed_path
from torchwheel.wheel.contents import Contents

_OPENS = re.compile(rb"CDLL|LoadLibrary|load_library|dlopen|spec_from_file_location|FileLoader")
_EVERY_LIBRARY = re.compile(rb"""\*[\w.]*\.so\b|endswith\(\(?["']\.so""")
_ASIDE = re.compile(r"/(tests?|examples?|docs?|benchmarks?|samples)/|/test_[^/]*$")
_IMPORT = re.compile(rb"import\b(?:[ \t]*\([^()]*|(?:.*\\\r?\n)*.*)")
_LARGEST_TO_PARSE = 1 << 20
_MOST_TO_FOLLOW = 100


class Import(NamedTuple):
    """A guarded one stands in a `try` or an `if`, so its failure may have been foreseen."""

    file: PurePosixPath
    is_guarded: bool
    is_late: bool  # it stands in a function


def is_aside(member: str) -> bool:
    """Whether it is among the tests, examples or docs, which users of the package do not run."""
    return _ASIDE.search(f"/{member}") is not None


def module_of(path: PurePosixPath) -> str:
    """Empty if no import statement could name it."""
    stem = path.name.partition(".")[0]
    parts = [*path.parent.parts, *([] if stem == "__init__" else [stem])]
    return ".".join(parts) if all(map(str.isidentifier, parts)) else ""


@dataclass(frozen=True)
class Package:
    """`files` has the text of those that users run. It is empty if they were too large to keep."""

    files: Mapping[PurePosixPath, bytes]
    is_whole: bool

    @classmethod
    def of(cls, contents: Contents) -> Self:
        members = [member for member in contents.members if member.name.endswith(".py")]
        is_whole = all(len(member.head) == member.size for member in members)
        used = (it for it in members if is_whole and not is_aside(it.name))
        return cls({installed_path(it.name): it.head for it in used}, is_whole)

    @functools.cached_property
    def _openers(self) -> list[bytes]:
        return list(filter(_OPENS.search, self.files.values()))

    def mentions(self, word: str) -> bool:
        encoded = word.encode()
        whole = re.compile(rb"(?<!\w)%b(?!\w)" % re.escape(encoded))
        return any(encoded in text and whole.search(text) for text in self.files.values())

    def may_open(self, library: PurePosixPath) -> bool:
        """Whether it opens libraries by path, and names this one or looks for any."""
        stem = library.name.partition(".")[0]
        names = {stem, re.sub(r"(?<=\D)\d+$", "", stem)}  # a number may be filled in
        return bool(self._openers) and (
            any(map(_EVERY_LIBRARY.search, self._openers))
            or any(map(self.mentions, names | {it.removeprefix("lib") for it in names}))
        )

    def imports_of(self, module: str) -> list[Import]:
        last = module.rpartition(".")[2].encode()
        # Parsing is slow, so it only confirms. Most files that import a `_C` mean torch's.
        word = re.compile(rb"(?<!\w)(?<!torch\.)%b\b" % re.escape(last))
        return [
            found
            for path, text in self.files.items()
            if module and last in text and len(text) <= _LARGEST_TO_PARSE
            if any(map(word.search, _statements_around(last, text)))
            for name, found in _imports_in(path, text)
            if name == module
        ]

    def is_always_run(self, file: PurePosixPath) -> bool:
        """Whether importing the outermost package leads to it, whatever happens."""
        seen, pending = {file}, [file]
        while pending and len(seen) <= _MOST_TO_FOLLOW:
            path = pending.pop()
            above = [folder / "__init__.py" for folder in path.parents[:-1]]
            if not any(it in self.files and it != path for it in above):
                return True
            imports = self.imports_of(module_of(path))
            importers = {it.file for it in imports if not (it.is_guarded or it.is_late)} - seen
            seen |= importers
            pending += sorted(importers, key=lambda it: -len(it.parts))
        return False


def _statements_around(word: bytes, text: bytes) -> Iterator[bytes]:
    """The text of what may be import statements, if they have the word."""
    for found in _IMPORT.finditer(text):
        if word in (line := text[text.rfind(b"\n", 0, found.start()) + 1 : found.end()]):
            yield line


@functools.lru_cache(maxsize=256)
def _imports_in(path: PurePosixPath, text: bytes) -> list[tuple[str, Import]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree: ast.AST = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    found: list[tuple[str, Import]] = []
    pending = [(tree, Import(path, is_guarded=False, is_late=False))]
    while pending:
        node, place = pending.pop()
        found += [(name, place) for name in _names(node, path)]
        if isinstance(node, ast.Try | ast.If | ast.With):
            place = place._replace(is_guarded=True)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            place = place._replace(is_late=True)
        pending += [
            (it, place) for it in ast.iter_child_nodes(node) if not isinstance(it, ast.expr)
        ]
    return found


def _names(node: ast.AST, path: PurePosixPath) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        above = path.parts[: -node.level] if node.level else ()
        yield (base := ".".join(filter(None, [*above, node.module])))
        yield from (f"{base}.{alias.name}" for alias in node.names)
