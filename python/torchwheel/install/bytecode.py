"""Share compiled bytecode between venvs: without it, `import torch` takes three times as long.

A venv has a PYTHONPYCACHEPREFIX of its own, which starts empty in every run, so the project's
code is always read afresh. Only for packages from an index does it hold links into the cache.
"""

import contextlib
import os
from pathlib import Path

from installer.records import parse_record_file

from torchwheel.system import storage

_NOT_THE_LIBRARY = {"site-packages", "dist-packages", "test", "idlelib"}


def share_standard_library(prefix: Path, python: Path, version: str) -> None:
    """Under a prefix, Python ignores the bytecode that its library came with, so that is linked."""
    interpreter = python.resolve()
    library = interpreter.parents[1] / "lib" / f"python{version}"
    shared = _link(prefix, library, interpreter)
    if any(shared.iterdir()):
        return
    for folder, inner, files in os.walk(library):
        inner[:] = set(inner) - _NOT_THE_LIBRARY
        if (cache := Path(folder)).name != "__pycache__":
            continue
        target = shared / cache.parent.relative_to(library)
        target.mkdir(parents=True, exist_ok=True)
        for name in (name for name in files if ".opt-" not in name):
            with contextlib.suppress(FileExistsError):  # another build is at it too
                (target / name).symlink_to(cache / name)


def share_packages(prefix: Path, site_packages: Path) -> None:
    for dist_info in site_packages.glob("*.dist-info"):
        if (dist_info / "direct_url.json").exists():
            continue
        record = (dist_info / "RECORD").read_text(encoding="utf-8").splitlines()
        # Most of torch's 12,000 lines are headers, and are not worth parsing.
        rows = parse_record_file(line for line in record if ".py" in line)
        modules = [row for row in rows if row[0].endswith(".py")]
        for package, _, rest in (path.partition("/") for path, _, _ in modules):
            if rest == "__init__.py":
                # Keyed on the hashes of its files, since Python compares only size and mtime.
                files = [row for row in modules if row[0].startswith(f"{package}/")]
                _link(prefix, site_packages / package, files)


def _link(prefix: Path, folder: Path, identity: object) -> Path:
    shared = storage.cache_folder() / "bytecode" / f"{folder.name}-{storage.digest(identity)}"
    shared.mkdir(parents=True, exist_ok=True)
    link = prefix / folder.relative_to("/")
    link.parent.mkdir(parents=True, exist_ok=True)
    if not link.is_symlink() or link.readlink() != shared:  # a process may be reading through it
        storage.remove(link)
        link.symlink_to(shared)
    return shared
