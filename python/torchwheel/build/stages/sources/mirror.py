"""Keep a copy of a checkout's files, touching only those whose content differs."""

import filecmp
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from torchwheel.system import storage
from torchwheel.system.git import Checkout


def mirror(checkout: Checkout, tree: Path, rewritten: Mapping[str, str]) -> None:
    """Make `tree` hold the checkout's files, with the texts in `rewritten` laid over them.

    A changed file gets a new mtime, so ninja sees even an edit that kept the old one.
    """
    files = {*checkout.files, *rewritten}
    folders = {str(parent) for name in files for parent in Path(name).parents}
    _prune(tree, "", files, folders)
    for folder in sorted(folders):
        (tree / folder).mkdir(parents=True, exist_ok=True)
    filecmp.clear_cache()  # it remembers by size and mtime, which is what cannot be trusted
    staged = files | folders
    for name in files - rewritten.keys():
        original = checkout.top / name
        if original.is_symlink():
            _mirror_link(tree / name, _link_target(original, checkout, staged))
        else:
            _mirror_file(original, tree / name)
    for name, text in rewritten.items():
        if (tree / name).is_symlink() or storage.read_stamp(tree / name) != text:
            storage.write_atomically(tree / name, text)


def _prune(folder: Path, prefix: str, files: set[str], folders: set[str]) -> None:
    """Remove what left the checkout, and what the last build left behind, or it would ship."""
    for entry in folder.iterdir() if folder.is_dir() else ():
        name, is_folder = prefix + entry.name, entry.is_dir() and not entry.is_symlink()
        if is_folder and name in folders:
            _prune(entry, f"{name}/", files, folders)
        elif is_folder or name not in files:
            storage.remove(entry)


def _mirror_file(original: Path, copy: Path) -> None:
    if copy.is_symlink() or not copy.exists() or not filecmp.cmp(original, copy, shallow=False):
        copy.unlink(missing_ok=True)
        shutil.copyfile(original, copy)
    copy.chmod(0o755 if original.stat().st_mode & 0o100 else 0o644)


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
