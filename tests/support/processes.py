"""Watch processes that a command has started."""

import contextlib
import os
import signal
import time
from pathlib import Path


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def killing(run, project, program, file):
    """As the kernel does for memory: SIGKILL, to the program that has that file in hand."""

    def has_killed():
        assert run.poll() is None, run.communicate()
        for it in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (it / "cwd").readlink().is_relative_to(project.root):
                    first, *rest = os.fsdecode((it / "cmdline").read_bytes()).split("\0")
                    if Path(first).name == program and file in str(rest) and "-E" not in rest:
                        os.kill(int(it.name), signal.SIGKILL)
                        return True
        return False

    wait_until(has_killed)
    return run
