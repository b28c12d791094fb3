"""Set keys in a TOML text, and keep its layout where that can be done."""

import contextlib
import tomllib
from collections.abc import Sequence
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

Edit = tuple[tuple[str, ...], object]  # a key, by its parts, and its new value


def edited(text: str, edits: Sequence[Edit]) -> str:
    wanted = _applied(tomllib.loads(text), edits)
    # Build scripts search the pyproject as text, so its layout is worth keeping. But tomlkit
    # can refuse or misplace a key that is added among dotted ones or to a table in several parts.
    with contextlib.suppress(TOMLKitError, ValueError):
        in_own_layout = tomlkit.dumps(_applied(tomlkit.parse(text), edits))
        if tomllib.loads(in_own_layout) == wanted:
            return in_own_layout
    return tomlkit.dumps(wanted)


def _applied(document: dict[str, Any], edits: Sequence[Edit]) -> dict[str, Any]:
    for (*tables, key), value in edits:
        table = document
        for name in tables:
            if name not in table:
                table[name] = {}
            table = table[name]
        table[key] = value
    return document
