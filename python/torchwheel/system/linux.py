"""Building takes Linux. Whatever only reads or edits files runs on Windows and macOS too."""

import sys

from torchwheel.errors import TorchwheelError

_NAMES = {"win32": "Windows", "darwin": "macOS"}
_NEAREST_LINUX = {"win32": "in WSL 2", "darwin": "in a Linux container or virtual machine"}


def require_linux(command: str) -> None:
    system = sys.platform
    if system != "linux":
        nearest = _NEAREST_LINUX.get(system, "on a Linux machine")
        raise TorchwheelError(
            f"torchwheel builds on Linux only, and this is {_NAMES.get(system, system)}",
            fix=f"run `torchwheel {command}` {nearest}, or in CI; "
            "`audit`, `check` and `bump` work here",
        )
