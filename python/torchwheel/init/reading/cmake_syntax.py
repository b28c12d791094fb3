"""CMake's commands and conditions, as text."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence

from torchwheel.init.evidence import Reach

_TOKEN = re.compile(
    r"(?P<comment>#\[(?P<a>=*)\[.*?(?:\](?P=a)\]|\Z)|#[^\n]*)"
    r"|\[(?P<b>=*)\[(?P<bracket>.*?)(?:\](?P=b)\]|\Z)"
    r'|"(?P<quoted>(?:[^"\\]|\\.)*+)"?'
    r'|(?P<word>[()]|(?:[^\s()#"\\]|\\.)++)',
    re.DOTALL,
)
_FALSE = {"", "0", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND"}
_TRUE = {"1", "ON", "YES", "TRUE", "Y"}
_LONGEST_CONDITION = 200
Lookup = Callable[[str], str | None]  # None if the variable's value is not known


@functools.cache
def parse(text: str) -> list[tuple[str, list[str], int]]:
    """Each command's name in lower case, its arguments and its line."""
    commands: list[tuple[str, list[str], int]] = []
    name, depth, line, counted = "", 0, 1, 0
    for token in _TOKEN.finditer(text):
        word = token["word"]
        if token["comment"]:
            continue
        if depth:
            depth += {"(": 1, ")": -1}.get(word, 0)
            if depth:
                commands[-1][1].append(word or token["quoted"] or token["bracket"] or "")
        elif word == "(":
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            commands.append((name, [], line))
            depth = 1
        else:
            name = (word or "").lower()
    return commands


def without_comments(text: str) -> str:
    return _TOKEN.sub(lambda it: "\n" * it[0].count("\n") if it["comment"] else it[0], text)


def expand(argument: str, lookup: Lookup) -> str:
    """A reference whose value is not known stays as it is."""

    def value(reference: re.Match[str]) -> str:
        known = lookup(reference[1] or reference[2])
        return reference[0] if known is None else known

    return re.sub(r"\$\{(\w+)\}|\$(ENV\{\w+\})", value, argument)


def is_known(argument: str) -> bool:
    return "${" not in argument and "$ENV{" not in argument


def holds(words: Sequence[str], lookup: Lookup) -> Reach:
    """The condition of an `if`, whose references are expanded already."""
    if len(words) > _LONGEST_CONDITION:
        return Reach.MAYBE
    if len(parts := list(_split(words, "OR"))) > 1:
        # CMake's own order of AND and OR is not the usual one.
        is_mixed = len(list(_split(words, "AND"))) > 1
        return Reach.MAYBE if is_mixed else max(holds(part, lookup) for part in parts)
    if len(parts := list(_split(words, "AND"))) > 1:
        return min(holds(part, lookup) for part in parts)
    match words:
        case ["NOT", *rest]:
            return holds(rest, lookup).opposite
        case ["(", *rest, ")"]:
            return holds(rest, lookup)
    return _test(words, lookup)


def _test(words: Sequence[str], lookup: Lookup) -> Reach:
    if not all(map(is_known, words)):
        return Reach.MAYBE
    match words:
        case [word] if word.upper() in _TRUE | _FALSE:
            return Reach.of(word.upper() in _TRUE)
        case [name] if (value := lookup(name)) is not None:
            return Reach.of(value.upper() not in _FALSE)
        case ["DEFINED", name] if (value := lookup(name)) is not None:
            return Reach.of(value or not name.startswith("ENV{"))
        case [left, "STREQUAL" | "MATCHES" as test, right] if re.fullmatch(r"\w*", right):
            # An unknown name may be a variable that CMake or a package sets.
            value = left if left.upper() in _TRUE | _FALSE else lookup(left)
            if value is not None:
                return Reach.of(value == right if test == "STREQUAL" else right in value)
    return Reach.MAYBE


def _split(words: Sequence[str], operator: str) -> Iterator[Sequence[str]]:
    depth = start = 0
    for position, word in enumerate(words):
        depth += {"(": 1, ")": -1}.get(word, 0)
        if word == operator and not depth:
            yield words[start:position]
            start = position + 1
    yield words[start:]
