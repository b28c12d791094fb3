"""The JSON schema of `torchwheel.toml`. Draft 7 is the newest that every TOML editor knows."""

import json
from collections.abc import Iterable

from reference_pages.keys import Key, declared_keys
from reference_pages.markdown import without_links
from reference_pages.shapes import VARIANT, Schema
from torchwheel.variants.names import TARGET_NAME

_TARGET = {"$ref": "#/definitions/target"}
# TOML reads [targets.rocm7.1] as a table "1" inside "rocm7".
_REST_OF_A_NAME = "^[0-9]"
_OPEN = {"additionalProperties": True}  # Tombi takes a table for closed unless it is told
_NAMES_ITS_VARIANT = {
    "if": {"propertyNames": {"pattern": "^[^0-9]"}, **_OPEN},
    "then": {"required": ["variant"], **_OPEN},
}


def as_text() -> str:
    keys = declared_keys()
    target = _table(key for key in keys if key.in_a_target)
    target["patternProperties"] = {_REST_OF_A_NAME: _TARGET}
    top = _table(key for key in keys if key.at_the_top)
    top["properties"]["targets"] = {
        "description": "What to build. Each is named for a variant of torch, such as `cpu` or "
        "`cu130`, or has any other name and the key `variant`.",
        "type": "object",
        "minProperties": 1,
        "propertyNames": {"pattern": f"^{TARGET_NAME}$"},
        "patternProperties": {f"^({VARIANT}|rocm[0-9]+)$": _TARGET},
        "additionalProperties": target | _NAMES_ITS_VARIANT,
    }
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "torchwheel.toml",
        **top,
        "required": ["targets"],
        "definitions": {"target": target, **{key.name: _definition(key) for key in keys}},
    }
    return json.dumps(schema, indent=1) + "\n"


def _table(keys: Iterable[Key]) -> Schema:
    properties = {key.name: {"$ref": f"#/definitions/{key.name}"} for key in keys}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _definition(key: Key) -> Schema:
    default = f"\n\nDefault: {key.default}." if key.default else ""
    return {"description": without_links(key.description + default), **key.shape.schema}
