"""Files that git ignores: those that are to be shipped all the same, and those that are missed."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from torchwheel.errors import BuildError
from torchwheel.plan import Cell, Target, placeholders
from torchwheel.plan.project import packages_in
from torchwheel.system import Log, storage, value_at
from torchwheel.system.git import Checkout
from torchwheel.system.tomledit import edited
from torchwheel.wheel.built import Wheel
from torchwheel.wording import abridged

# The backends that follow .gitignore, each with the key that overrules it.
_OVERRULING = {
    "scikit_build_core.build": ("tool", "scikit-build", "sdist", "include"),
    "hatchling.build": ("tool", "hatch", "build", "artifacts"),
}
# What an earlier build or an editor leaves in a package.
_LEFTOVER = re.compile(r"^\.|\.(so[.\d]*|py[cod]|[oa]|egg-info|log|orig|bak|sw.)$|~$")
_SHOWN = 5


def require_matches(target: Target, checkout: Checkout, tree: Path, staged_root: Path) -> None:
    """A pattern that finds nothing would give a wheel that lacks the file."""
    staged = Checkout(tree, checkout.files, is_git=False)
    for pattern in target.include:
        if not staged.matching(staged_root, pattern):
            raise BuildError(
                f"no file matches {pattern!r}, which `include` lists",
                fix="make the file first, by hand or with `before-build`, or correct the pattern",
            )


def ship_additions(cell: Cell, checkout: Checkout, tree: Path, staged: Path) -> None:
    """Have the backend take what `include` and `before-build` have added to the staged tree."""
    key = _OVERRULING.get(cell.project.backend)
    if not key or not (cell.target.include or cell.target.before_build):
        return
    known = {place for name in checkout.files for place in (tree / name, *(tree / name).parents)}
    pyproject = staged / "pyproject.toml"
    added = [str(path.relative_to(staged)) for path in _unknown_in(staged, known | {pyproject})]
    patterns = ["/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", name) for name in added]
    text = pyproject.read_text(encoding="utf-8")
    own = value_at(tomllib.loads(text), *key) or []
    if patterns:
        storage.write_atomically(pyproject, edited(text, [(key, [*own, *patterns])]))


def _unknown_in(folder: Path, known: set[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path not in known and path.name != ".git":
            yield path
        elif path.is_dir() and not path.is_symlink() and path in known:
            yield from _unknown_in(path, known)


def note_named_but_ignored(target: Target, root: Path, staged_root: Path, log: Log) -> None:
    for key, texts in placeholders.texts_by_key(target):
        names = (
            [] if key == "test-command" else re.findall(r"\{project\}/([^\s:;,]+)", " ".join(texts))
        )
        for name in names:
            if (root / name).exists() and not (staged_root / name).exists():
                log.note(f"`{key}` names {name}; if git ignores that, list it in `include`")


def note_left_out(cell: Cell, checkout: Checkout, root: Path, wheel: Wheel, log: Log) -> None:
    """A generated module that the wheel lacks may fail only on the day that it is needed."""
    shipped = {str(place) for file in wheel.files for place in (file, *file.parents)}
    lacking = [
        os.path.relpath(path, root)
        for package in (cell.project.folder / name for name in packages_in(cell.project.folder))
        if package.name in shipped
        for path in checkout.ignored_in(package)
        if str(path.relative_to(package.parent)) not in shipped and not _is_leftover(path)
    ]
    if lacking:
        log.note(
            f"the wheel lacks {abridged(lacking, _SHOWN)}, which git ignores; "
            "to ship such a file, list it in `include`"
        )


def _is_leftover(path: Path) -> bool:
    if _LEFTOVER.search(path.name) or path.name == "__pycache__":
        return True
    return path.is_dir() and not path.is_symlink() and all(map(_is_leftover, path.iterdir()))
