"""The configuration's keys, from their fields in `plan/config/model.py`."""

import dataclasses
import json
import textwrap
from typing import Any, NamedTuple

from reference_pages.docstrings import docstrings_in
from reference_pages.markdown import fenced, one_line, section, table
from reference_pages.shapes import Shape, shape_of
from torchwheel.plan.config.model import Config, Target, keys_of


class Key(NamedTuple):
    """`default` is in words, and empty if there is none."""

    name: str
    description: str
    shape: Shape
    default: str
    example: str
    at_the_top: bool
    in_a_target: bool


def declared_keys() -> list[Key]:
    keys = []
    for model in (Target, Config):
        texts = docstrings_in(model)
        keys += [_key(name, it, texts[it.name], model) for name, it in keys_of(model).items()]
    return keys


def sections() -> dict[str, str]:
    keys = sorted(declared_keys())
    overview = [(f"[`{it.name}`](#{it.name})", it.shape.words, it.default) for it in keys]
    return {
        "overview": table(("key", "takes", "default"), overview),
        "keys": "\n\n".join(map(_entry, keys)),
    }


def _key(name: str, field: dataclasses.Field[Any], text: str, model: type) -> Key:
    *paragraphs, example = text.split("\n\n")
    assert callable(field.default_factory)
    value = field.default_factory()
    default = f"`{json.dumps(value)}`" if isinstance(value, int | str) else ""
    if paragraphs[-1].startswith("Default: "):
        default = one_line(paragraphs.pop().removeprefix("Default: "))
    return Key(
        name,
        description="\n\n".join(map(one_line, paragraphs)),
        shape=shape_of(field.metadata["parse"]),
        default=default,
        example=textwrap.dedent(example),
        at_the_top="target_only" not in field.metadata,
        in_a_target=model is Target,
    )


def _entry(key: Key) -> str:
    facts = [f"Takes {key.shape.words}."]
    if key.default:
        facts.append(f"Default: {key.default}.")
    if not key.at_the_top:
        facts.append("In a target only.")
    if not key.in_a_target:
        facts.append("At the top level only.")
    return section(f"`{key.name}`", key.description, " ".join(facts), fenced("toml", key.example))
