"""The one module that starts processes: from argument lists, logged, and never left running."""

import atexit
import contextlib
import math
import os
import select
import shlex
import signal
import subprocess  # noqa: TID251
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn, TypeVar

from torchwheel.errors import BuildError
from torchwheel.system import reaper
from torchwheel.system.log import Log
from torchwheel.wording import redact

Command = Sequence[str | Path]

_T = TypeVar("_T")
_POLL_SECONDS = 0.05
_STOPPING_SECONDS = 4
_STACK_SECONDS = 0.3
_LAST_WORDS_SECONDS = 5


class CancelledError(Exception):
    """The user interrupted the run while this thread was working."""


class HungError(Exception):
    """A command took too long. `stacks` is what it printed when it was asked where it is."""

    def __init__(self, output: list[str], stacks: list[str]) -> None:
        super().__init__()
        self.output, self.stacks = output, stacks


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
        self,
        command: Command,
        *,
        env: Mapping[str, str],
        cwd: Path | None = None,
        timeout: float | None = None,
    ) -> Completed:
        """Run a command to its end. A non-zero status is for the caller to judge.

        After `timeout` seconds its processes are sent SIGUSR2, and then it raises HungError.
        """
        self.log.write(f"$ {shlex.join(map(str, command))}")
        if sys.platform != "linux":
            return self._run_unsupervised(command, env, cwd)
        lines: list[str] = []

        def follow(seconds: float) -> bool:
            lines.extend(map(self._logged, self._lines(child, time.monotonic() + seconds)))
            return child.poll() is not None

        with _supervised(command, env, cwd) as child:
            if not follow(timeout or math.inf):
                before = len(lines)
                for pid in sorted(reaper.members({child.pid}), reverse=True):
                    reaper.send({pid}, signal.SIGUSR2)
                    follow(_STACK_SECONDS)  # one at a time, or their lines would mix
                raise HungError(lines[:before], lines[before:])
        return Completed(child.returncode, "\n".join(lines))

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError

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

    def _run_unsupervised(
        self, command: Command, env: Mapping[str, str], cwd: Path | None
    ) -> Completed:
        """Supervising takes /proc. Elsewhere only uv is run, which ends and leaves nothing."""
        with _start(command, env, cwd) as child, futures.ThreadPoolExecutor(1) as pool:
            try:
                output, _ = self._wait_for(pool.submit(child.communicate))
            finally:
                child.kill()
        return Completed(child.returncode, "\n".join(map(self._logged, output.splitlines())))

    def _logged(self, raw: bytes) -> str:
        self.log.output(line := redact(raw.decode(errors="replace").rstrip()))
        return line

    def _wait_for(self, future: futures.Future[_T]) -> _T:
        while not futures.wait([future], _POLL_SECONDS).done:
            self.stop_if_cancelled()
        return future.result()

    def _lines(self, child: subprocess.Popen[bytes], deadline: float) -> Iterator[bytes]:
        assert child.stdout
        pending = b""
        while not self.cancelled.is_set():
            exited, is_late = child.poll() is not None, time.monotonic() > deadline
            if exited:  # what it left running could go on writing for ever
                deadline = min(deadline, time.monotonic() + _LAST_WORDS_SECONDS)
            if not is_late and select.select([child.stdout], [], [], _POLL_SECONDS)[0]:
                if chunk := os.read(child.stdout.fileno(), 1 << 16):
                    *whole, pending = (pending + chunk).split(b"\n")
                    yield from whole
                    continue
                time.sleep(0.001)  # the pipe closes a moment before the process ends
            # A daemon that the command started can hold the pipe, so its end is not awaited.
            if exited or is_late:
                if pending:
                    yield pending
                return
        raise CancelledError


def side_by_side(
    jobs: Sequence[Callable[[], _T]], at_once: int | None, cancelled: threading.Event
) -> list[_T]:
    """On Ctrl-C the jobs get a moment to stop. One that waits for the network is left behind."""
    pool = futures.ThreadPoolExecutor(at_once)
    started = [pool.submit(job) for job in jobs]
    try:
        return [future.result() for future in started]
    finally:
        if unfinished := [it for it in started if not (it.cancel() or it.done())]:
            cancelled.set()
            futures.wait(unfinished, _STOPPING_SECONDS)
        pool.shutdown(wait=False)


def exit_now(status: int) -> NoReturn:
    """Without waiting for threads. All that is stored is safe against `kill -9` anyway."""
    _WATCHDOG.finish()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def replace_process(program: str, command: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """Become that command, which so has the terminal, the signals and the exit status."""
    _WATCHDOG.finish()
    sys.stdout.flush()
    sys.stderr.flush()
    for name in ("SIGPIPE", "SIGXFSZ"):  # Python ignores these, and that would be inherited
        signal.signal(getattr(signal, name), signal.SIG_DFL)
    os.execve(program, [*command], env)  # noqa: S606


@contextlib.contextmanager
def _supervised(
    command: Command, env: Mapping[str, str], cwd: Path | None
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command in a session of its own, which ends if this process stops waiting for it."""
    with _start(command, {**env, reaper.MARK: _WATCHDOG.mark}, cwd) as child:
        try:
            _WATCHDOG.tell(f"+{child.pid}")
            yield child
        finally:
            reaper.end({child.pid})
            _WATCHDOG.tell(f"-{child.pid}")


def _start(command: Command, env: Mapping[str, str], cwd: Path | None) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(  # noqa: S603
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


class _Watchdog:
    """No handler runs after `kill -9`, but the pipe to the reaper closes."""

    def __init__(self) -> None:
        self.mark = os.urandom(8).hex()
        self._lock = threading.Lock()
        self._reaper: subprocess.Popen[bytes] | None = None

    def tell(self, line: str) -> None:
        with self._lock:
            if not self._reaper:
                command = [sys.executable, "-I", "-S", reaper.__file__, self.mark]
                # Without this run's mark, or that of a run around it, so that it ends last.
                env = {name: value for name, value in os.environ.items() if name != reaper.MARK}
                self._reaper = subprocess.Popen(  # noqa: S603
                    command,
                    env=env,
                    cwd="/",
                    stdin=subprocess.PIPE,
                    bufsize=0,
                    start_new_session=True,
                )
                atexit.register(self.finish)
            assert self._reaper.stdin
            with contextlib.suppress(BrokenPipeError, ValueError):  # it has finished
                self._reaper.stdin.write(f"{line}\n".encode())

    def finish(self) -> None:
        if self._reaper:
            self._reaper.communicate()


_WATCHDOG = _Watchdog()
