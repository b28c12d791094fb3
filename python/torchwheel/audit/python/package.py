"""What a wheel's Python files say about its libraries and modules. None of them is run.

Parsing is slow, so a search for words picks the files that are worth it.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Self

from torchwheel.audit.python.uses import Kind, Place, uses_in
from torchwheel.wheel.contents import Contents

_OPENS = re.compile(rb"CDLL|LoadLibrary|load_library|dlopen|spec_from_file_location|FileLoader")
_AFTER_IMPORT = re.compile(rb"import(?:[ \t]*\([^()]*|(?:.*\\\r?\n)*.*)")
_STRING = re.compile(rb""""[^"\n]*"|'[^'\n]*'""")
_WORD = re.compile(rb"(?<!\w)(?<!torch\.)\w+")  # most files that say `_C` mean torch's
_ASIDE = re.compile(r"/(tests?|examples?|docs?|samples)/|/test_[^/]*$")
_SUFFIX = re.compile(r"\.(so|dll|dylib|pyd)")
_ADDS_FOLDERS = re.compile(rb"add_dll_directory|AddDllDirectory|SetDllDirectory")
_MOST_TO_FOLLOW = 100


def is_aside(member: str) -> bool:
    """Whether it is among the tests, examples or docs, which users of the package do not run."""
    return _ASIDE.search(f"/{member}") is not None


def module_of(path: PurePosixPath) -> str:
    """Empty if no import statement could name it."""
    stem = path.name.partition(".")[0]
    is_plain = path.suffix.lower() in {".dll", ".dylib"}
    parts = [*path.parent.parts, *([] if stem == "__init__" else [stem])]
    return ".".join(parts) if all(map(str.isidentifier, parts)) and not is_plain else ""


@dataclass(frozen=True)
class Package:
    """`files` has the text of those that users run. It is empty if they were too large to keep."""

    files: Mapping[PurePosixPath, bytes]
    is_whole: bool
    _uses: dict[tuple[Kind, str], list[Place]] = field(default_factory=lambda: defaultdict(list))
    _parsed: set[PurePosixPath] = field(default_factory=set)

    @classmethod
    def of(cls, contents: Contents) -> Self:
        members = [member for member in contents.members if member.name.endswith(".py")]
        is_whole = all(len(member.head) == member.size for member in members)
        used = (it for it in members if is_whole and not is_aside(it.name))
        return cls({PurePosixPath(contents.place_of(it.name)): it.head for it in used}, is_whole)

    def imports_of(self, module: str) -> list[Place]:
        # Each word's files are parsed once.
        for path in self._importing.pop(module.rpartition(".")[2].encode(), ()):
            self._parse(path)
        return [*dict.fromkeys(self._uses[Kind.IMPORT, module])]

    def attribute_uses(self, name: str) -> list[Place]:
        """Only files in which it may be a decorator, or is assigned at the margin, are parsed."""
        likely = rb"(?:@|\n[\w.]+ *= *)%b\b" % re.escape(encoded := name.encode())
        for path, text in self.files.items():
            if encoded in text and re.search(likely, text):
                self._parse(path)
        return [*dict.fromkeys(self._uses[Kind.ATTRIBUTE, name])]

    def may_open(self, library: PurePosixPath) -> bool:
        """Whether it opens libraries by path, and has this one's name or a pattern that fits."""
        stem = library.name.partition(".")[0]
        names = {stem, re.sub(r"(?<=\D)\d+$", "", stem)}  # a number may be filled in
        names |= {name.removeprefix("lib") for name in names} - {*library.parent.parts}
        words, patterns = self._in_strings
        return not names.isdisjoint(words) or any(fnmatchcase(library.name, it) for it in patterns)

    @property
    def adds_dll_folders(self) -> bool:
        """Whether it tells Windows where to look for DLLs, as delvewheel has it do."""
        return not self.is_whole or any(map(_ADDS_FOLDERS.search, self.files.values()))

    def always_loads(self, library: PurePosixPath) -> bool:
        opened = (
            place
            for name in self._opened.get(library.name, ())
            for place in self._uses[Kind.OPEN, name]
            if place.file.parent / name == library
        )
        places = [*self.imports_of(module_of(library)), *opened]
        return any(place.is_certain and self.is_always_run(place.file) for place in places)

    def is_always_run(self, file: PurePosixPath) -> bool:
        """Whether importing the outermost package leads to it, whatever happens."""
        return any(map(self._is_outermost, self._leading_to(file, lambda it: it.is_certain)))

    def is_offered(self, file: PurePosixPath) -> bool:
        """Whether the package leads to it unguarded, or a public module that only users import."""

        def is_public(path: PurePosixPath) -> bool:
            module = module_of(path)
            own = path.parent if path.name == "__init__.py" else path
            importers = (it for it in self.imports_of(module) if not it.file.is_relative_to(own))
            return bool(module) and "._" not in module and not any(importers)

        leading = self._leading_to(file, lambda place: not place.is_guarded)
        return any(self._is_outermost(path) or is_public(path) for path in leading)

    def _leading_to(
        self, file: PurePosixPath, counts: Callable[[Place], bool]
    ) -> Iterator[PurePosixPath]:
        """The file, those that import it, and so on."""
        seen, pending = {file}, [file]
        for _ in range(_MOST_TO_FOLLOW):
            if not pending:
                return
            yield (path := pending.pop())
            importers = {it.file for it in self.imports_of(module_of(path)) if counts(it)} - seen
            seen |= importers
            pending += sorted(importers, key=lambda it: (-len(it.parts), it.name == "__init__.py"))

    def _is_outermost(self, path: PurePosixPath) -> bool:
        above = (folder / "__init__.py" for folder in path.parents[:-1])
        is_entry = path.name == "__init__.py" or len(path.parts) == 1
        return is_entry and not any(it in self.files and it != path for it in above)

    def _parse(self, path: PurePosixPath) -> None:
        if path not in self._parsed:
            self._parsed.add(path)
            for kind, name, place in uses_in(path, self.files[path]):
                self._uses[kind, name].append(place)

    @functools.cached_property
    def _importing(self) -> dict[bytes, list[PurePosixPath]]:
        """The files not yet asked for that have each word in what may be an import."""
        files = defaultdict(list)
        for path, text in self.files.items():
            statements = (
                text[max(0, it.start() - 200) : it.start()].rpartition(b"\n")[2] + it[0]
                for it in _AFTER_IMPORT.finditer(text)
            )
            for word in set(_WORD.findall(b"\n".join(statements))):
                files[word].append(path)
        return files

    @functools.cached_property
    def _openers(self) -> list[PurePosixPath]:
        return [path for path, text in self.files.items() if _OPENS.search(text)]

    @functools.cached_property
    def _opened(self) -> dict[str, list[str]]:
        """The paths that are spelled out where a library is opened, by their last part."""
        for path in self._openers:
            self._parse(path)
        paths = defaultdict(list)
        for name in [name for kind, name in self._uses if kind is Kind.OPEN]:
            paths[name.rpartition("/")[2]].append(name)
        return paths

    @functools.cached_property
    def _in_strings(self) -> tuple[set[str], set[str]]:
        """The names, up to a dot, in all its strings; and the patterns in files that open some."""

        def parts(path: PurePosixPath) -> set[str]:
            strings = b" ".join(_STRING.findall(self.files[path])).decode(errors="replace")
            return set(re.findall(r"[\w.*+-]+", strings))

        every = map(parts, self.files if self._openers else ())
        patterns = {
            it for path in self._openers for it in parts(path) if "*" in it and _SUFFIX.search(it)
        }
        if any(
            re.search(rb"""endswith\(\(?["']\.(so|dll|dylib|pyd)""", self.files[it])
            for it in self._openers
        ):
            patterns.add("*")
        return {part.partition(".")[0] for its in every for part in its}, patterns
