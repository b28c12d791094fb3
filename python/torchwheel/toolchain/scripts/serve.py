"""Runs a command beside an sccache server of its own, and keeps that server's statistics.

Usage: serve.py SCCACHE STATISTICS COMMAND...
The server is no daemon. It stays in the command's session, so whatever ends that ends it too.
"""

import os
import socket
import subprocess  # noqa: TID251
import sys
import tempfile
import time
from pathlib import Path

SERVING = "TORCHWHEEL_SCCACHE"
LONGEST_FOLDER = 70  # the path of a socket has at most 107 bytes
PATIENCE = 30


def has_started(server: subprocess.Popen[bytes], address: str) -> bool:
    assert sys.platform == "linux"
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(address) == 0:
                return True
        time.sleep(0.005)
    return False


def ask(sccache: str, env: dict[str, str], *options: str) -> bytes:
    command = [sccache, *options]
    try:
        return subprocess.check_output(command, env=env, timeout=PATIENCE)  # noqa: S603
    except subprocess.SubprocessError:
        return b""


def run(command: tuple[str, ...], env: dict[str, str]) -> int:
    try:
        status = subprocess.call(command, env=env, close_fds=False)  # noqa: S603
    except OSError as error:
        sys.exit(f"cannot start {command[0]}: {error.strerror}; install it, or correct its name")
    return status if status >= 0 else 128 - status


def main(sccache: str, statistics: str, *command: str) -> int:
    is_short = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_FOLDER
    # Whoever can reach the socket can run programs as this user, so its folder is private.
    with tempfile.TemporaryDirectory(dir=None if is_short else "/tmp") as folder:  # noqa: S108
        address, log = f"{folder}/socket", Path(folder, "log")
        env = {name: it for name, it in os.environ.items() if name != "SCCACHE_SERVER_PORT"}
        env |= {"SCCACHE_SERVER_UDS": address, "SCCACHE_IDLE_TIMEOUT": "0"}
        own = env | {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
        own.pop("COMPILER_PATH", None)  # or it would send a cluster our script in place of `as`
        with log.open("wb") as file:
            server = subprocess.Popen(  # noqa: S603
                [sccache], env=own, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        try:
            if not has_started(server, address):
                server.kill()
                said = log.read_text(errors="replace")
                sys.stderr.write(f"sccache did not start, so nothing is cached:\n{said}\n")
                return run(command, dict(os.environ) | {SERVING: ""})
            status = run(command, env | {SERVING: "1"})
            if figures := ask(sccache, env, "--show-stats", "--stats-format=json"):
                with Path(statistics).open("ab") as file:
                    file.write(figures.strip() + b"\n")
            ask(sccache, env, "--stop-server")  # also one that a client started, if ours died
            return status
        finally:
            server.kill()
            server.wait()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
