"""Which of a wheel's Python files may ask for a distribution by a name that it no longer has."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from torchwheel.build.preamble.statements import statements

_NAMES_THE_API = re.compile(
    rb"importlib(\s*\.\s*|_|\s+import\s[\w\s,(\\]*?\b)metadata|pkg_resources|version_option"
)
# Of importlib.metadata, its backport and pkg_resources. Each takes a distribution's name first.
_FUNCTIONS = (
    "version", "metadata", "distribution", "distributions", "requires", "from_name",
    "get_distribution", "get_provider", "require",
)  # fmt: skip
_IMPORT = re.compile(r"\bfrom (importlib \. metadata|importlib_metadata|pkg_resources) import (.*)")
_LITERAL = re.compile(r"""[ru]?(["'])(.*)\1""")
# Click looks the package's version up unless it is given one.
_BY_CLICK = re.compile(r"\bversion_option \( (\)|None|(?!.*\bversion =)\w+ =)")


def files_with_lookups(
    sources: Mapping[PurePosixPath, bytes], renames: Mapping[str, str]
) -> list[PurePosixPath]:
    """A name that is computed may be a former one. A file that names the new one needs no help."""
    direct = {path: _text(it) for path, it in sources.items() if _NAMES_THE_API.search(it)}
    if not direct:
        return []
    # One file can import a function for the others, so each is looked for in all.
    functions = "|".join({*_FUNCTIONS, *(name for it in direct.values() for name in _imported(it))})
    is_called = re.compile(rf"\b({functions})\s*\(".encode())
    # In an f-string, no space has been put between the tokens.
    called = rf"(?<!def )\b(?:{functions}|metadata ?\. ?files)"
    call = re.compile(rf"{called} ?\( ?(?:\w+ ?= ?)?([^\s),]+) ?(.)")

    def asks(path: PurePosixPath, argument: str, then: str) -> bool:
        if (literal := _LITERAL.fullmatch(argument)) and then in ",)":
            return canonicalize_name(re.split(r"[\s<>=!~\[]", literal[2])[0]) in renames
        return path in direct or argument in {"__name__", "__package__"}

    def needs_help(path: PurePosixPath, text: str) -> bool:
        literals = filter(None, map(_LITERAL.fullmatch, text.split()))
        names = {canonicalize_name(it[2]) for it in literals}
        if names >= {*renames.values()}:  # it tries each, to complain if two are installed
            return False
        # The function may go by any name, or be handed to another.
        has_both = path in direct and not names.isdisjoint(renames)
        is_asked = any(asks(path, *found) for found in call.findall(text))
        return has_both or is_asked or bool(_BY_CLICK.search(text))

    texts = {p: _text(it) for p, it in sources.items() if p not in direct and is_called.search(it)}
    return [path for path, text in (direct | texts).items() if needs_help(path, text)]


def _text(source: bytes) -> str:
    return "\n".join(it.text for it in statements(source) if not it.is_string)


def _imported(text: str) -> Iterator[str]:
    """The names under which it imports the functions."""
    for _, listed in _IMPORT.findall(text):
        for name, alias in re.findall(r"(\w+)(?: as (\w+))?", listed):
            if name in {*_FUNCTIONS, "files"}:
                yield alias or name
