"""The `[sources.NAME]` tables: other people's sources that a build needs."""

import re
from dataclasses import dataclass

from torchwheel.plan.config import values
from torchwheel.wording import redact, suggest

FORMS = ({"git", "rev"}, {"url", "sha256"}, {"path"})
# As FetchContent, uv and Cargo call them.
_OTHERS_NAMES = dict.fromkeys(("tag", "commit", "branch", "ref", "revision"), "rev") | {
    "repository": "git",
    "url_hash": "sha256",
    "hash": "sha256",
}
_NEAR_FORMS = {
    frozenset({"url"}): "has no `sha256`; `sha256sum FILE` prints it",
    frozenset({"url", "rev"}): "has `url` with `rev`; for a repository, call the first `git`",
}
_HOW = "give `git` with `rev`, `url` with `sha256`, or `path`"


@dataclass(frozen=True)
class DeclaredSource:
    """The fields of one form are set. A `path` is relative to the configuration."""

    name: str
    git: str = ""
    rev: str = ""
    url: str = ""
    sha256: str = ""
    path: str = ""


def cmake_variable(name: str) -> str:
    """The variable by which FetchContent takes a folder in place of a download."""
    return f"FETCHCONTENT_SOURCE_DIR_{name.upper()}"


def parse_sources(value: object) -> tuple[DeclaredSource, ...]:
    if not isinstance(value, dict):
        raise ValueError(f"expected tables such as [sources.cutlass]; in each, {_HOW}")  # noqa: TRY004
    sources: dict[str, DeclaredSource] = {}
    for name, table in value.items():
        try:
            if name.lower() in sources:
                raise ValueError("is there twice, and CMake ignores the case of a name")  # noqa: TRY301
            sources[name.lower()] = _parse(name.lower(), table)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return tuple(sources.values())


def _parse(name: str, table: object) -> DeclaredSource:
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_.+-]*", name):
        raise ValueError("name it as FetchContent_Declare does, in letters, digits, - and _")
    if not isinstance(table, dict):
        raise ValueError(f"must be a table; {_HOW}")  # noqa: TRY004
    known = sorted(set().union(*FORMS))
    for key in table.keys() - known:
        meant = _OTHERS_NAMES.get(key.lower().removeprefix("git_").replace("-", "_")) or key
        raise ValueError(f"{key!r} is an unknown key; {suggest(meant, known)}")
    given = {key: text for key, item in table.items() if (text := values.string(item).strip())}
    if given.keys() not in FORMS:
        other = f"has {', '.join(given) or 'no key'}; {_HOW}"
        raise ValueError(_NEAR_FORMS.get(frozenset(given), other))
    if "url" in given:
        given["sha256"] = given["sha256"].lower().removeprefix("sha256").lstrip("=:")
        if not re.fullmatch(r"[0-9a-f]{64}", given["sha256"]):
            raise ValueError("`sha256` is not 64 hexadecimal digits; `sha256sum FILE` prints it")
        values.address(given["url"])
    for key in ("git", "rev"):
        if given.get(key, "").startswith("-"):
            raise ValueError(f"`{key}` cannot begin with a hyphen, as {redact(given[key])!r} does")
    return DeclaredSource(name, **given)
