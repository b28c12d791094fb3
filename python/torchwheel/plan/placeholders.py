"""`{project}`, `{libraries}` and `{sources.NAME}`. Any other braces are the user's own text."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from torchwheel.plan.config.model import Target

PROJECT, LIBRARIES = "project", "libraries"
Places = Mapping[str, Path]  # by placeholder, without its braces

_PLACEHOLDER = re.compile(r"\{(project|libraries|sources\.[\w.+-]+)\}")


def of_source(name: str) -> str:
    return f"sources.{name}"


def used_in(texts: Iterable[str]) -> set[str]:
    return {name.lower() for text in texts for name in _PLACEHOLDER.findall(text)}


def texts_by_key(target: Target) -> Iterator[tuple[str, list[str]]]:
    """Each key that may hold a placeholder, with its texts."""
    settings = [[it] if isinstance(it, str) else it for it in target.config_settings.values()]
    yield "env", [*target.env.values()]
    yield "config-settings", [text for texts in settings for text in texts]
    yield "before-build", [*target.before_build]
    yield "test-command", [*target.test_command]


def expanded(target: Target, places: Places) -> Target:
    """In one pass, so that a folder whose name has braces stays as it is."""

    def expand(text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: str(places.get(found[1].lower(), found[0])), text)

    return replace(
        target,
        env={name: expand(text) for name, text in target.env.items()},
        config_settings={
            name: expand(item) if isinstance(item, str) else [*map(expand, item)]
            for name, item in target.config_settings.items()
        },
        before_build=(*map(expand, target.before_build),),
        test_command=(*map(expand, target.test_command),),
    )


def without_build_variables(target: Target) -> Target:
    """A variable that leads to a library or a source is for the extension's build alone."""
    return replace(target, env={k: v for k, v in target.env.items() if used_in([v]) <= {PROJECT}})
