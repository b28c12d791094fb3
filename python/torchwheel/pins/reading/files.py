"""Which of a project's files can hold a pin."""

import functools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from torchwheel.errors import UsageError
from torchwheel.findings import Finding, Severity
from torchwheel.pins.reading.document import Document, FileKind, decode
from torchwheel.plan.config.reader import FILE_NAME
from torchwheel.system.git import Checkout
from torchwheel.system.storage import name_from

_NAMES = {
    FileKind.README: r"readme([-_.]\w+)*\.(md|rst|txt|markdown|adoc)|readme",
    FileKind.TOML: r".*pyproject.*\.toml",
    FileKind.REQUIREMENTS: r".*(requirements|constraints).*\.(txt|in)|setup\.(py|cfg)",
    FileKind.CMAKE: r"cmakelists\.txt|.*\.cmake(\.in)?",
    FileKind.SCRIPT: r"(docker|container)file([-_.].*)?(?<!\.md)(?<!\.rst)"
    r"|.*\.(docker|container)file|.*\.(sh|bash|zsh|mk)|(gnu)?makefile",
    FileKind.WORKFLOW: r"(action|.*gitlab-ci|azure-pipelines.*)\.ya?ml",
}
_PATHS = {
    FileKind.REQUIREMENTS: r"(.*/)?(requirements|constraints)/.*\.(txt|in)",
    FileKind.WORKFLOW: r"(.*/)?\.(github/workflows|gitlab|buildkite|circleci"
    r"|(forgejo|gitea)/workflows)/.*\.ya?ml",
}
_BY_NAME, _BY_PATH = (
    re.compile("|".join(f"(?P<{kind.name}>{pattern})" for kind, pattern in table.items()))
    for table in (_NAMES, _PATHS)
)
_SHELL = re.compile(rb"#![^\n]*\b(ba|z|da|k)?sh\b")
_LIKE_A_PIN = re.compile(rb"(?i)(torch|triton)[^\n]{0,40}\d\.\d")
_WORTH_READING = re.compile(r"torch|triton|git_tag|cpmaddpackage")


def kind_of(name: str) -> FileKind | None:
    """What a relative path is, by its name alone."""
    name = name.lower()
    found = _BY_NAME.fullmatch(name.rpartition("/")[2]) or _BY_PATH.fullmatch(name)
    return FileKind[found.lastgroup] if found and found.lastgroup else None


def candidates(root: Path, folders: Sequence[Path]) -> Iterator[tuple[Path, FileKind]]:
    """The files in the smallest folder that holds `root` and `folders`, but for others' files."""
    scope = Path(os.path.commonpath([root, *folders]))
    checkout = Checkout.scan(root, scope)
    prefix = "" if scope == checkout.top else f"{name_from(checkout.top, scope)}/"
    submodules = {checkout.top / name for name in checkout.submodules}

    @functools.cache
    def is_anothers(folder: Path) -> bool:
        if folder in (scope, root, *folders):
            return False
        has_own_rules = folder in submodules or (folder / FILE_NAME).exists()
        return has_own_rules or is_anothers(folder.parent)

    for name in checkout.files:
        if name.startswith(prefix):
            kind = kind_of(name)
            if not kind and "." not in name.rpartition("/")[2] and _is_shell(checkout.top / name):
                kind = FileKind.SCRIPT
            if not kind:
                continue
            path = checkout.top / name
            # A link's target is read under its own name, or else is no part of the project.
            if not path.is_symlink() and not is_anothers(path.parent):
                yield path, kind


def read_document(
    path: Path, kind: FileKind, root: Path, needed: Collection[Path]
) -> Document | Finding | None:
    """None if it says nothing of torch and is not `needed`; a finding if it cannot be read."""
    name = name_from(root, path)
    try:
        decoded = decode(data := path.read_bytes())
    except OSError as error:
        fix = "make it readable, or name it in `ignore-pins`"
        raise UsageError(f"{name} cannot be read: {error.strerror}", fix=fix) from None
    if not decoded:
        if _LIKE_A_PIN.search(data.replace(b"\0", b"")):
            # A script can carry an archive. In any other file, NULs are an accident.
            severity = Severity.WARNING if kind is FileKind.SCRIPT else Severity.UNCHECKED
            message = (
                "it seems to pin torch, but has NUL bytes, as after `>>` in Windows PowerShell; "
                "save it as UTF-8, or name it in `ignore-pins`"
            )
            return Finding("pin", name, message, severity=severity)
        return None
    is_wanted = path in needed or _WORTH_READING.search(decoded[0].lower())
    return Document(path, name, kind, *decoded) if is_wanted else None


def _is_shell(path: Path) -> bool:
    if not os.access(path, os.X_OK | os.R_OK) or not path.is_file():
        return False
    with path.open("rb") as file:
        return _SHELL.match(file.read(80)) is not None
