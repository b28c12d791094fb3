"""Read PE and Mach-O files with lief, in a process of its own.

Lief makes what it can of a damaged file, and says so only in a log that all threads share. It is
also C++ that is given any bytes. Apart, its log belongs to one file, and a crash, an endless loop
or a hunger for memory ends in an error like any other damage.
"""

import os
import pickle
import sys
import tempfile
from collections.abc import Generator, Sequence
from pathlib import Path

from torchwheel.errors import UncheckedError
from torchwheel.system.process import query
from torchwheel.variants import Platform
from torchwheel.wheel.image import DamagedError
from torchwheel.wheel.native import Native

STARTED = "started"  # a file that the worker leaves once it has imported lief


def read_all(files: Sequence[Path], platform: Platform) -> Generator[Native]:
    """One for each file, in order. Raises DamagedError in the place of the first damaged one."""
    if not files:
        return
    with tempfile.TemporaryDirectory(prefix="torchwheel-") as name:
        folder = Path(name)
        (folder / "job").write_bytes(pickle.dumps(([it.absolute() for it in files], platform)))
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        query([sys.executable, "-P", "-m", f"{__name__}.worker", name], env=environment)
        if not (folder / STARTED).exists():
            raise UncheckedError(
                f"lief, which reads the libraries of {platform.system}, could not be started",
                fix="install torchwheel again, along with its dependencies",
            )
        for number in range(len(files)):
            result = folder / str(number)
            if not result.exists():
                raise DamagedError(
                    "reading it crashes, or takes more time or memory than any should"
                )
            native = pickle.loads(result.read_bytes())  # noqa: S301  # the worker wrote it
            if isinstance(native, DamagedError):
                raise native
            yield native
