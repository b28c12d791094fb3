"""`python -m torchwheel`."""

import sys
from pathlib import Path

# Python puts the current folder first, where a build.py would pass for the package `build`.
if not sys.flags.safe_path and sys.path[0] == str(Path.cwd()):
    del sys.path[0]

from torchwheel.cli import main

main()
