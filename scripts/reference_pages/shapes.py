"""What each parser of a configuration's values takes, in words and as a JSON schema."""

from typing import Any, NamedTuple

from torchwheel.findings.rules import RULES
from torchwheel.plan.config import sources, values
from torchwheel.plan.config.model import FORMAT, Config, keys_of
from torchwheel.variants import PLATFORMS, facts
from torchwheel.variants.names import PATTERN

Schema = dict[str, Any]
VARIANT = f"{PATTERN}|{values.PYPI.name}"

_STRING: Schema = {"type": "string"}
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}
_UNQUOTED: Schema = {"type": "number"}  # the reader takes 3.10 as it was typed


class Shape(NamedTuple):
    """The schema has the usual spelling. The parser may take others too, such as upper case."""

    words: str
    schema: Schema


def matching(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^({pattern})$"}


def shape_of(parser: object) -> Shape:
    return _one_of(*parser.choices) if isinstance(parser, values.OneOf) else _SHAPES[parser]


def _one_of(*choices: str) -> Shape:
    *first, last = (f'`"{it}"`' for it in choices)
    return Shape(f"{', '.join(first)} or {last}", {"type": "string", "enum": [*choices]})


def _any_of(*schemas: Schema) -> Schema:
    return {"anyOf": [*schemas]}


def _list(words: str, *items: Schema, fewest: int = 0) -> Shape:
    """One item may stand alone."""
    whole = {"type": "array", "items": _any_of(*items) if items[1:] else items[0]}
    return Shape(f"a list of {words}", _any_of(*items, whole | ({"minItems": 1} if fewest else {})))


def _table(item: Schema, **more: Schema) -> Schema:
    return {"type": "object", "additionalProperties": item, **more}


def _source(form: set[str]) -> Schema:
    properties = dict.fromkeys(sorted(form), _STRING)
    closed = {"required": sorted(form), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


_LEVELS = _one_of(*(glibc.replace(".", "_") for glibc in facts.table("old-runtimes")))
_OWN_VARIABLES = {"not": {"enum": [*values.SET_BY_THE_TOOL]}}
_REQUIREMENTS = _list("requirements", _STRING)

_SHAPES: dict[object, Shape] = {
    values.boolean: Shape("`true` or `false`", {"type": "boolean"}),
    values.strings: _list("strings", _STRING),
    values.relative_patterns: _list("patterns", _STRING),
    values.conda_specs: _list("packages", _STRING),
    values.requirements: _REQUIREMENTS,
    values.requirements_besides_torch: _REQUIREMENTS._replace(
        words="a list of requirements, other than torch"
    ),
    values.torch_releases: _list("releases", matching(values.RELEASE), fewest=1),
    values.pythons: _list("versions", matching(values.PYTHON), _UNQUOTED, fewest=1),
    values.platforms: _list(
        " and ".join(f'`"{it.machine}"`' for it in PLATFORMS),
        _one_of(*(it.machine for it in PLATFORMS)).schema,
        fewest=1,
    ),
    values.archs: _list("archs", _STRING, _UNQUOTED, fewest=1),
    values.addresses: _list("URLs", matching(values.URL)),
    values.check_ids: _list("checks", _one_of(*values.CHECKS_OF_A_WHEEL).schema),
    values.waivers: _list("rules", _one_of(*RULES).schema, matching(f"({'|'.join(RULES)}):.+")),
    values.variant: Shape("a variant", matching(VARIANT)),
    values.variants_by_release: Shape(
        "a table of variants by release",
        _table({"type": ["string", "object"], "additionalProperties": True}),
    ),
    values.folder: Shape("a folder", _STRING),
    values.file: Shape("a file", _STRING),
    values.suffix: Shape("a string", matching(values.SUFFIX)),
    values.stable_abi: Shape(
        "a minor release, or `false`",
        _any_of(matching(r"\d+\.\d+(\.0)?"), _UNQUOTED, {"type": "boolean", "const": False}),
    ),
    values.manylinux: _LEVELS._replace(schema=_any_of(_LEVELS.schema, _UNQUOTED)),
    values.command: _list("arguments", _STRING)._replace(words="a command"),
    values.torch_index: Shape('a URL, or `"pypi"`', matching(f"pypi|{values.URL}")),
    values.size: Shape("a size", matching(values.SIZE)),
    values.duration: Shape("a time", matching(values.DURATION)),
    values.environment: Shape(
        "a table", _table(_SCALAR, propertyNames=matching(values.VARIABLE) | _OWN_VARIABLES)
    ),
    values.config_settings: Shape("a table", {"type": "object", "additionalProperties": True}),
    sources.parse_sources: Shape("tables", _table(_any_of(*map(_source, sources.FORMS)))),
    keys_of(Config)["format"].metadata["parse"]: Shape(
        "a number", {"type": "integer", "minimum": 1, "maximum": FORMAT}
    ),
}
