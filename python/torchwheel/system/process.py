"""The one module that starts processes: from argument lists, logged, and never left running."""

import contextlib
import os
import select
import shlex
import signal
import subprocess  # noqa: TID251
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from torchwheel.errors import BuildError
from torchwheel.system.log import Log
from torchwheel.wording import redact

Command = Sequence[str | Path]

_T = TypeVar("_T")
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 3.0


class CancelledError(Exception):
    """The user interrupted the run while this thread was working."""


@dataclass(frozen=True)
class Completed:
    """A finished process. `output` holds both streams, with credentials masked."""

    returncode: int
    output: str

    @property
    def ok(self) -> bool:
        return self.returncode == 0


def query(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
) -> str | None:
    """Return what a quick command prints, or None if it is missing or fails."""
    try:
        done = subprocess.run(  # noqa: S603
            command, cwd=cwd, env=env, input=os.fsencode(stdin), capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout)


@dataclass(frozen=True)
class Runner:
    """Runs commands, appends what they print to a log, and stops them when cancelled."""

    log: Log = field(default_factory=Log)
    cancelled: threading.Event = field(default_factory=threading.Event)

    def run(
        self, command: Command, *, env: Mapping[str, str], cwd: Path | None = None
    ) -> Completed:
        """Run a command to its end. A non-zero status is for the caller to judge."""
        self.log.write(f"$ {shlex.join(map(str, command))}")
        lines = []
        with _supervised(command, env, cwd) as child:
            for raw in self._lines(child):
                lines.append(redact(raw.decode(errors="replace").rstrip()))
                self.log.output(lines[-1])
        return Completed(child.returncode, "\n".join(lines))

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError

    def unless_cancelled(self, request: Callable[[], _T]) -> _T:
        """An HTTP request cannot be stopped, so a run that is cancelled leaves it behind."""
        future: futures.Future[_T] = futures.Future()

        def answer() -> None:
            try:
                future.set_result(request())
            except Exception as error:  # noqa: BLE001 - raised in the thread that waits
                future.set_exception(error)

        threading.Thread(target=answer, daemon=True).start()
        return self._wait_for(future)

    @contextlib.contextmanager
    def meanwhile(self, work: Callable[["Runner"], _T]) -> Iterator[Callable[[], _T]]:
        """Start `work`, and yield a function that waits for it. Leaving the block stops it."""
        aside = Runner(Log(self.log.path, prefix="[meanwhile] "))
        with futures.ThreadPoolExecutor(1) as pool:
            future = pool.submit(work, aside)
            try:
                yield lambda: self._wait_for(future)
            finally:
                aside.cancelled.set()

    def _wait_for(self, future: futures.Future[_T]) -> _T:
        while not futures.wait([future], _POLL_SECONDS).done:
            self.stop_if_cancelled()
        return future.result()

    def _lines(self, child: subprocess.Popen[bytes]) -> Iterator[bytes]:
        assert child.stdout
        pending = b""
        while not self.cancelled.is_set():
            exited = child.poll() is not None
            if select.select([child.stdout], [], [], _POLL_SECONDS)[0]:
                if chunk := os.read(child.stdout.fileno(), 1 << 16):
                    *whole, pending = (pending + chunk).split(b"\n")
                    yield from whole
                    continue
                time.sleep(0.001)  # the pipe closes a moment before the process ends
            # A daemon that the command started can hold the pipe, so its end is not awaited.
            if exited:
                if pending:
                    yield pending
                return
        raise CancelledError


@contextlib.contextmanager
def _supervised(
    command: Command, env: Mapping[str, str], cwd: Path | None
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command in a session of its own, which ends if this process stops waiting for it."""
    try:
        child = subprocess.Popen(  # noqa: S603
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (FileNotFoundError, PermissionError) as error:
        problem = f"cannot start {command[0]}: {error.strerror}"
        raise BuildError(problem, fix="install it, or correct its name") from None
    # No handler runs after `kill -9`, but the pipe to this watchdog closes, and it stops the child.
    watchdog = ["/bin/sh", "-c", 'read -r _ || kill -TERM "-$0"', str(child.pid)]
    with (
        child,
        subprocess.Popen(  # noqa: S603
            watchdog, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        ) as guard,
    ):
        try:
            yield child
        except BaseException:
            _end_session(child.pid)
            raise
        else:
            if child.poll() is None:
                _end_session(child.pid)
        finally:
            guard.kill()


def _end_session(session: int) -> None:
    """End a whole session. Its first process group is not enough: ninja gives each job its own."""
    for request in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _GRACE_SECONDS
        asked: set[int] = set()
        while (members := _living_members(session)) and time.monotonic() < deadline:
            for pid in members - asked:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, request)
            asked |= members
            time.sleep(_POLL_SECONDS)


def _living_members(session: int) -> set[int]:
    members = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):  # processes come and go
            state, _parent, _group, its_session = stat.read_bytes().rpartition(b")")[2].split()[:4]
            if int(its_session) == session and state != b"Z":
                members.add(int(stat.parent.name))
    return members
