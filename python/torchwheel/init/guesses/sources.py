"""What CMake would download, as `[sources.NAME]` tables."""

import re
from collections.abc import Iterator, Sequence

from torchwheel.init.evidence import Reach, Setting
from torchwheel.init.reading import cmake_syntax
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.cmake_walk import Command
from torchwheel.plan.config.sources import parse_sources
from torchwheel.wording import redact

_DECLARING = ("fetchcontent_declare", "cpmaddpackage", "cpmfindpackage")
# With one of these, a folder in place of the download is not the same thing.
_SPECIAL = {
    "PATCH_COMMAND",
    "PATCHES",
    "SOURCE_DIR",
    "FIND_PACKAGE_ARGS",
    "DOWNLOAD_NO_EXTRACT",
    "GIT_SUBMODULES",
}
_HOSTS = {"gh": "github.com", "gl": "gitlab.com", "bb": "bitbucket.org"}


def guess(builds: Sequence[Build]) -> Iterator[Setting]:
    """A declared source is always fetched, so it is live only if every target surely uses it."""
    seen = set()
    for command in (it for build in builds for it in build.commands(*_DECLARING)):
        name, table = _source(command)
        address = table.get("git") or table.get("url", "")
        if name in seen or not re.match(r"(https?|ssh|file)://|git@", address):
            continue
        seen.add(name)  # CMake too goes by the first
        said = f"{command.place} downloads {name}"
        if not _is_valid(name, table):
            yield Setting((f"{said}. To build offline, declare it as [sources.{name}].",))
        elif all(_is_used(build, name, command) for build in builds):
            yield Setting((f"{said}.",), f"sources.{name}", table)
        else:
            comment = f"{command.place} may download {name}. If it does, this pins and caches it."
            yield Setting((comment,), f"sources.{name}", table, is_live=False)
    for command in (it for build in builds for it in build.commands("externalproject_add", "file")):
        is_download = command.name != "file" or command.arguments[:1] == ("DOWNLOAD",)
        if is_download and any("://" in word for word in command.arguments):
            yield Setting((f"{command.place} may download a file, and so need the network.",))
            return


def _source(command: Command) -> tuple[str, dict[str, str]]:
    first, after = next(iter(command.arguments), ""), command.after
    git, version = after("GIT_REPOSITORY"), after("VERSION")
    rev = after("GIT_TAG")
    if path := after("GITHUB_REPOSITORY"):
        git = f"https://{_HOSTS['gh']}/{path}.git"
    if short := re.fullmatch(r"(g[hl]|bb):([^@#]+)(?:@([^#]+))?(?:#(.+))?", first):
        git, version, rev = f"https://{_HOSTS[short[1]]}/{short[2]}.git", short[3], short[4]
    name = first
    if command.name.startswith("cpm"):
        name = after("NAME") or git.removesuffix(".git").rpartition("/")[2]
        rev = rev or (f"v{version}" if version else "")
    if git:
        return name.lower(), {"git": git, "rev": rev.removeprefix("origin/")}
    algorithm, _, digest = after("URL_HASH").partition("=")
    return name.lower(), {"url": after("URL"), "sha256": digest if algorithm == "SHA256" else ""}


def _is_valid(name: str, table: dict[str, str]) -> bool:
    try:
        parse_sources({name: table})
    except ValueError:
        return False
    plain = (cmake_syntax.is_known(text) and redact(text) == text for text in table.values())
    return all(plain) and "." not in name


def _is_used(build: Build, name: str, declaration: Command) -> bool:
    if _SPECIAL.intersection(declaration.arguments) or declaration.name == "cpmfindpackage":
        return False
    sure = [command for command in build.commands() if command.reach is Reach.ALWAYS]
    if declaration not in sure:
        return False
    fetching = [
        it
        for it in sure
        if it.name
        in {"fetchcontent_makeavailable", "fetchcontent_getproperties", "fetchcontent_populate"}
    ]
    is_fetched = any(name in map(str.lower, command.arguments) for command in fetching)
    return is_fetched or declaration.name == "cpmaddpackage"
