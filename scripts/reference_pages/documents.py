"""The JSON that commands print and store, from `documents.toml`: as a page, and as a schema."""

import re
from typing import Any

from reference_pages.markdown import described, section, table
from reference_pages.shapes import Schema

DOCUMENTS = described("documents")
_PLAIN = {"string", "integer", "number", "boolean", "object", "null"}


def sections() -> dict[str, str]:
    groups: dict[str, list[str]] = {}
    for name, document in DOCUMENTS.items():
        groups.setdefault(document["group"], []).append(_entry(name, document))
    return {group: "\n\n".join(entries) for group, entries in groups.items()}


def fields_of(name: str) -> dict[str, list[str]]:
    """Each with its type and meaning. A name that ends in `?` may be absent."""
    document = DOCUMENTS[name]
    inherited = fields_of(document["extends"]) if "extends" in document else {}
    return {**inherited, **document.get("fields", {})}


def schema_of(kind: str) -> Schema:
    """It allows no field that is not described, so that tests notice a new one."""
    first, _, rest = kind.partition(" or ")
    if kind.startswith("list of "):
        return {"type": "array", "items": schema_of(kind.removeprefix("list of "))}
    if kind.startswith("object of "):
        return {
            "type": "object",
            "additionalProperties": schema_of(kind.removeprefix("object of ")),
        }
    if rest:
        return {"anyOf": [schema_of(first), schema_of(rest)]}
    if kind in _PLAIN:
        return {"type": kind}
    fields = fields_of(kind)
    return {
        "type": "object",
        "properties": {name.rstrip("?"): schema_of(it[0]) for name, it in fields.items()},
        "required": [name for name in fields if not name.endswith("?")],
        "additionalProperties": False,
    }


def _entry(name: str, document: dict[str, Any]) -> str:
    rows = [
        (f"`{field.rstrip('?')}`", _linked(kind) + (", optional" if "?" in field else ""), meaning)
        for field, (kind, meaning) in document.get("fields", {}).items()
    ]
    base = f"It has the fields of {_linked(document['extends'])}." if "extends" in document else ""
    title = f"`{name}`" if document["group"] == "commands" else name.replace("-", " ").capitalize()
    title = document.get("title", title)
    about = f"{document.get('about', '').strip()} {base}"
    return section(title, about, table(("field", "type", "holds"), rows))


def _linked(kind: str) -> str:
    def link(word: re.Match[str]) -> str:
        is_named = word[0] in DOCUMENTS  # "list of" is taken whole, so it is not the command
        return f"[{word[0].replace('-', ' ')}](#{word[0]})" if is_named else word[0]

    return re.sub(r"[\w-]+( of)?", link, kind)
