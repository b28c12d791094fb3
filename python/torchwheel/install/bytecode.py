"""Share compiled bytecode between venvs: without it, `import torch` takes three times as long.

A venv has a PYTHONPYCACHEPREFIX of its own, which starts empty in every run, so the project's
code is always read afresh. Only for packages from an index does it hold links into the cache.
"""

import re
from pathlib import Path

from torchwheel import storage


def share_bytecode(prefix: Path, python: Path, site_packages: Path) -> None:
    interpreter = python.resolve()
    _link(prefix, interpreter.parents[1] / "lib" / site_packages.parent.name, interpreter)
    for dist_info in site_packages.glob("*.dist-info"):
        if (dist_info / "direct_url.json").exists():
            continue
        record = (dist_info / "RECORD").read_text(encoding="utf-8")
        modules = [line for line in record.splitlines() if ".py," in line]
        for package in re.findall(r"^(\w+)/__init__\.py,", "\n".join(modules), re.MULTILINE):
            # Keyed on the hashes of its files, since Python itself compares only size and mtime.
            files = [line for line in modules if line.startswith(f"{package}/")]
            _link(prefix, site_packages / package, files)


def _link(prefix: Path, folder: Path, identity: object) -> None:
    shared = storage.cache_folder() / "bytecode" / f"{folder.name}-{storage.digest(identity)}"
    shared.mkdir(parents=True, exist_ok=True)
    link = prefix / folder.relative_to("/")
    link.parent.mkdir(parents=True, exist_ok=True)
    storage.remove(link)
    link.symlink_to(shared)
