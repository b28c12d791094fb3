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
_ASIDE = re.compile(r"(?i)(tests?|testing|examples?|docs?|benchmarks?|samples|templates?)")
_LARGEST_TO_PARSE = 1 << 20


class Import(NamedTuple):
    """A guarded one stands in a `try` or an `if`, so its failure may have been foreseen."""

    file: PurePosixPath
    is_guarded: bool


def is_aside(path: PurePosixPath) -> bool:
    """Whether it is among the tests, examples or docs, which users of the package do not run."""
    return any(map(_ASIDE.fullmatch, path.parent.parts)) or path.name.startswith("test_")


def module_of(path: PurePosixPath) -> str:
    """Empty if no import statement could name it."""
    stem = path.name.partition(".")[0]
    parts = [*path.parent.parts, *([] if stem == "__init__" else [stem])]
    return ".".join(parts) if all(map(str.isidentifier, parts)) else ""


@dataclass(frozen=True)
class Package:
    """`files` has the text of each. It is empty if they were too large to be kept."""

    files: Mapping[PurePosixPath, bytes]
    is_whole: bool

    @classmethod
    def of(cls, contents: Contents) -> Self:
        members = [member for member in contents.members if member.name.endswith(".py")]
        is_whole = all(len(member.head) == member.size for member in members)
        return cls({installed_path(it.name): it.head for it in members if is_whole}, is_whole)

    @functools.cached_property
    def _used(self) -> dict[PurePosixPath, bytes]:
        return {path: text for path, text in self.files.items() if not is_aside(path)}

    @functools.cached_property
    def _openers(self) -> list[bytes]:
        return list(filter(_OPENS.search, self._used.values()))

    def mentions(self, word: str) -> bool:
        encoded = word.encode()
        whole = re.compile(rb"(?<!\w)%b(?!\w)" % re.escape(encoded))
        return any(encoded in text and whole.search(text) for text in self._used.values())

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
        # Parsing is slow, and most files that say `_C` mean torch's.
        likely = re.compile(rb"(?<!\w)(?<!torch\.)%b\b" % re.escape(last))
        return [
            Import(path, is_guarded)
            for path, text in self._used.items()
            if module and last in text and len(text) <= _LARGEST_TO_PARSE and likely.search(text)
            for name, is_guarded in _imports_in(path, text)
            if name == module
        ]


@functools.lru_cache(maxsize=256)
def _imports_in(path: PurePosixPath, text: bytes) -> list[tuple[str, bool]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            pending: list[tuple[ast.AST, bool]] = [(ast.parse(text), False)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    found: list[tuple[str, bool]] = []
    while pending:
        node, is_guarded = pending.pop()
        found += [(name, is_guarded) for name in _names(node, path)]
        is_guarded |= isinstance(node, ast.Try | ast.If | ast.With)
        pending += [
            (child, is_guarded)
            for child in ast.iter_child_nodes(node)
            if not isinstance(child, ast.expr)
        ]
    return found


def _names(node: ast.AST, path: PurePosixPath) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        above = path.parts[: -node.level] if node.level else ()
        yield (base := ".".join(filter(None, [*above, node.module])))
        yield from (f"{base}.{alias.name}" for alias in node.names)
