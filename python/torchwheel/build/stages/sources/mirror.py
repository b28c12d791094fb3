"""Keep a copy of a checkout's files, touching only those whose content differs."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from torchwheel.system import storage
from torchwheel.system.git import Checkout


def mirror(checkout: Checkout, tree: Path, rewritten: Mapping[str, str]) -> dict[Path, str]:
    """Make `tree` hold the checkout's files, with the texts in `rewritten` laid over them.

    Returns the state in which each original was copied.
    """
    files = {*checkout.files, *rewritten}
    folders = {str(parent) for name in files for parent in Path(name).parents}
    # What left the checkout would ship, and so would what the last build left behind.
    storage.keep_only(tree, {tree / name for name in files})
    for folder in sorted(folders):
        (tree / folder).mkdir(parents=True, exist_ok=True)
    staged, copied = files | folders, {}
    for name in files - rewritten.keys():
        original = checkout.top / name
        if original.is_symlink():
            _mirror_link(tree / name, _link_target(original, checkout, staged))
            copied[original] = storage.state_of(original)
        else:
            copied[original] = _mirror_file(original, tree / name)
    for name, text in rewritten.items():
        if (tree / name).is_symlink() or storage.read_stamp(tree / name) != text:
            storage.write_atomically(tree / name, text)
    return copied


def _mirror_file(original: Path, copy: Path) -> str:
    if (state := storage.state_of(copy)) == storage.state_of(original):
        return state
    copy.unlink(missing_ok=True)
    if original.is_file():  # it may have gone since it was listed
        shutil.copyfile(original, copy)
        copy.chmod(0o755 if original.stat().st_mode & 0o100 else 0o644)
    return storage.state_of(copy)


def _link_target(link: Path, checkout: Checkout, staged: set[str]) -> str:
    """A link to something staged stays inside the copy; any other still reaches its target."""
    written = link.readlink()
    target = os.path.normpath(link.parent / written)
    if os.path.relpath(target, checkout.top) not in staged:
        return target
    return os.path.relpath(target, link.parent) if written.is_absolute() else str(written)


def _mirror_link(copy: Path, target: str) -> None:
    if not copy.is_symlink() or str(copy.readlink()) != target:
        copy.unlink(missing_ok=True)
        copy.symlink_to(target)
