"""Makes the wheel's packages come from site-packages, even if the checkout gets onto sys.path.

pytest puts it there for `pythonpath = [...]` or a top-level conftest.py, and Python does for a
script that lies beside the package. The tests would then pass without touching the wheel.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import site
import sys
from importlib.machinery import ModuleSpec, PathFinder

PACKAGES = os.environ.get("TORCHWHEEL_PACKAGES", "").split()
SITE = os.environ.get("TORCHWHEEL_SITE_PACKAGES", "")


class InstalledFirst:
    """An import finder for the packages under test."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name in PACKAGES:
            return PathFinder.find_spec(name, [SITE])
        return None


sys.meta_path.insert(0, InstalledFirst)
if os.environ.get("TORCHWHEEL_TIMEOUT"):  # on a copy of the stream, since pytest captures it
    faulthandler.register(signal.SIGUSR2, os.dup(2))
if os.environ.get("TORCHWHEEL_GLIBC"):  # that run's Python is not the venv's
    site.addsitedir(SITE)
if prefixes := os.environ.get("TORCHWHEEL_PREFIXES"):  # shows a pytest that is not the venv's
    with open(prefixes, "ab") as file:  # noqa: PTH123 - pathlib is slow to import
        file.write(os.fsencode(sys.prefix) + b"\n")
