"""Ends what a run has started. As a script it does so when the run ends, even by `kill -9`.

Usage: reaper.py MARK, with a line `+SESSION` or `-SESSION` as each command starts and ends.
It imports next to nothing, since it starts with every run.
"""

import os
import signal
import sys
import time

MARK = "TORCHWHEEL_RUN"  # a daemon leaves its session, but keeps its environment

_GRACE_SECONDS = 3.0
_POLL_SECONDS = 0.02


def end(sessions: set[int], mark: str = "") -> None:
    """Whole sessions. Their first process groups are not enough: ninja gives each job its own."""
    assert sys.platform == "linux"
    for request in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _GRACE_SECONDS
        asked: set[int] = set()
        while (living := members(sessions, mark)) and time.monotonic() < deadline:
            send(living - asked, request)
            asked |= living
            time.sleep(_POLL_SECONDS)
        if not living:
            return


def send(processes: set[int], request: int) -> None:
    for pid in processes:
        try:  # noqa: SIM105 - contextlib is slow to import
            os.kill(pid, request)
        except (ProcessLookupError, PermissionError):
            pass


def members(sessions: set[int], mark: str = "") -> set[int]:
    assert sys.platform == "linux"
    entry = f"{MARK}={mark}".encode()
    found = set()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
        try:
            is_ours = os.getsid(pid) in sessions or (
                mark and entry in _read(pid, "environ").split(b"\0")
            )
            if is_ours and _read(pid, "stat").rpartition(b")")[2].split()[0] != b"Z":
                found.add(pid)
        except (OSError, IndexError):  # processes come and go, and some are other users'
            continue
    return found


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:  # noqa: PTH123
        return file.read()


def main(mark: str) -> None:
    sessions: set[int] = set()
    for line in sys.stdin:
        (sessions.add if line.startswith("+") else sessions.discard)(int(line[1:]))
    end(sessions, mark)


if __name__ == "__main__":
    main(*sys.argv[1:])
