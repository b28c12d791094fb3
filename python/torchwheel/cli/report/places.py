"""The file and line of the checkout that an error is about."""

import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchwheel.errors import TorchwheelError
from torchwheel.findings import Finding
from torchwheel.system.toml import read_text, value_at

_LINE_IN_WORDS = re.compile(r"\bline (\d+)")
_TOOLS = [
    re.compile(pattern)
    for pattern in (
        r'^\s*File "(?P<file>[^"]+)", line (?P<line>\d+)',  # Python
        r"^\s*CMake Error at (?P<file>.+?):(?P<line>\d+)",
        r"^\s*(?P<file>[^:]+?)\((?P<line>\d+)\): (?:catastrophic )?error",  # nvcc
        r"^\s*(?P<file>[^:]+):(?P<line>\d+):(?!(?:\d+:)? (?:warning|note):)(?:\d+:)?(?: |$)",
    )
]
_COPY_OF_THE_SOURCES = re.compile(r"(?:^|/)\.torchwheel/.*?/tree/|^(?:\.\./)+tree/")
_NOT_OWN = {".torchwheel", "site-packages"}
_MOST_LINES = 2000  # of a file in which a key is looked for


def findings_in(error: TorchwheelError) -> list[Finding]:
    """The mistakes that an error in the configuration lists."""
    return [with_line(it) for it in getattr(error, "problems", ())]


def with_line(finding: Finding) -> Finding:
    """A mistake in the configuration starts with its key, or else with the parser's complaint."""
    if finding.rule != "configuration" or finding.line or not finding.file:
        return finding
    start, _, rest = finding.message.partition(": ")
    if re.fullmatch(r"\S+", start):
        return replace(finding, line=_line_of(start.split("."), Path(finding.file)))
    said = _LINE_IN_WORDS.search(f"{start} {rest}")
    return replace(finding, line=int(said[1])) if said else finding


def _line_of(key: Sequence[str], path: Path) -> int | None:
    """Where as much of the key as the file has is first defined. No TOML parser keeps lines."""
    try:
        lines = read_text(path).split("\n")[:_MOST_LINES]
    except ValueError:
        return None
    best, depth, start = None, 0, 1
    for end in range(1, len(lines) + 1):
        try:
            table = tomllib.loads("\n".join([*lines[:end], ""]))
        except tomllib.TOMLDecodeError:  # within a value of several lines
            continue
        while depth < len(key) and value_at(table, *key[: depth + 1]) is not None:
            best, depth = start, depth + 1
        if depth == len(key):
            break
        start = end + 1
    return best


def in_the_checkout(error: TorchwheelError, rule: str, project: Path) -> Finding | None:
    """The first place in a tool's error that is a file of the project, and not a copy of it."""
    for line in error.evidence.splitlines():
        for found in filter(None, (tool.search(line) for tool in _TOOLS)):
            if path := _own_file(found["file"], project):
                cause = [f"cause: {error.cause}"] if error.cause else []
                return Finding(
                    rule, os.path.relpath(path), error.problem, error.fix,
                    details=(*error.evidence.splitlines(), *cause), line=int(found["line"]),
                )  # fmt: skip
    return None


def with_own_paths(text: str, workspace: Path, project: Path) -> str:
    """Or whoever follows a compiler's path edits the build's copy, and loses the edit."""

    def own(found: re.Match[str]) -> str:
        path = _own_file(found[0], project)
        return os.path.relpath(path) if path else found[0]

    return re.sub(rf'{re.escape(str(workspace))}/work/[^/]+/tree/[^\s:"(]+', own, text)


def _own_file(name: str, project: Path) -> Path | None:
    """The build's copy starts at the top of the repository, which may be above the project."""
    in_git = (it for it in (project, *project.parents) if (it / ".git").exists())
    top = next(in_git, None) or Path(os.path.commonpath([project, Path.cwd()]))
    if copy := _COPY_OF_THE_SOURCES.search(name):
        choices = [top / name[copy.end() :]]
    else:
        # pytest names a file from the temporary folder that it runs in.
        above = project.parents if name.startswith("../") else []
        choices = [project / name, *(it / re.sub(r"^(\.\./)+", "", name) for it in above)]
    for path in (Path(os.path.normpath(it)) for it in choices):
        is_own = path.is_relative_to(top) and _NOT_OWN.isdisjoint(path.relative_to(top).parts)
        if is_own and os.path.isfile(path):  # noqa: PTH113 - Path's raises on a long name
            return path
    return None
