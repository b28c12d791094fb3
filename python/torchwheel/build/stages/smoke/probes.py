"""Start `inside/probe.py` in a venv, and collect what it saw."""

import contextlib
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchwheel.build.job import Job
from torchwheel.findings.diagnosis import diagnose
from torchwheel.install.venv import Venv
from torchwheel.system import storage
from torchwheel.system.process import Command, Completed

_INSIDE = Path(__file__).parent / "inside"

Request = Mapping[str, Iterable[object]]


@dataclass(frozen=True)
class Probe:
    """A finished probe. `written` is None if its process ended before it could answer."""

    task: str
    done: Completed
    written: dict[str, Any] | None
    ran_script: bool
    was_asked: bool  # it lived to read its request, which it then deletes

    @property
    def answer(self) -> dict[str, Any]:
        if self.written is None or not (self.done.ok or self.ran_script):
            steps = [line[2:] for line in self.done.output.splitlines() if line.startswith("> ")]
            step = steps[-1] if steps else self.task
            raise diagnose(f"the process ends during `{step}`", self.done)
        return self.written

    @property
    def script(self) -> Completed:
        """The smoke script's part of the process."""
        return replace(self.done, output=self.done.output.partition("> smoke script")[2].strip())


Ask = Callable[[Request], Probe]
Started = contextlib.AbstractContextManager[Ask]


def elsewhere() -> tempfile.TemporaryDirectory[str]:
    """A folder outside the checkout. A script may leave behind a process that writes there."""
    return tempfile.TemporaryDirectory(prefix="torchwheel-", ignore_cleanup_errors=True)


def guarded_environ(job: Job, venv: Venv, packages: Iterable[str] = ()) -> dict[str, str]:
    """An environment in which those packages come from the venv, whatever sys.path is."""
    guard = {
        "PYTHONPATH": str(_INSIDE / "guard"),
        "TORCHWHEEL_PACKAGES": " ".join(packages),
        "TORCHWHEEL_SITE_PACKAGES": str(venv.site_packages),
    }
    # A library path that the build was given would stand in for what users lack.
    told = {name: value for name, value in job.variables().items() if name != "LD_LIBRARY_PATH"}
    return venv.environ() | told | guard


@contextlib.contextmanager
def start_probe(
    job: Job, venv: Venv, task: str, python: Command = (), **more: str
) -> Iterator[Ask]:
    """Yields a function that gives the probe its request. It raises nothing about the wheel."""
    script = job.cell.target.smoke if task != "imports" else None
    with elsewhere() as folder:
        request, answer, cwd = (Path(folder, name) for name in ("request", "answer", "cwd"))
        cwd.mkdir()
        arguments: Command = [task, request, answer, *([script] if script else [])]
        command = [*(python or [venv.python]), _INSIDE / "probe.py", *arguments]

        def ask(wanted: Request) -> Probe:
            texts = {name: list(map(str, values)) for name, values in wanted.items()}
            request.write_text(json.dumps(texts), encoding="utf-8")
            done = finish()
            written = json.loads(storage.read_stamp(answer) or "null")
            return Probe(task, done, written, bool(script), was_asked=not request.exists())

        with job.runner.start(command, env=guarded_environ(job, venv) | more, cwd=cwd) as finish:
            yield ask


def start_imports(job: Job, venv: Venv) -> Started:
    """Imports the modules in their order, with torch not yet imported."""
    return start_probe(job, venv, "imports")


def start_libraries(job: Job, venv: Venv) -> Started:
    """Imports torch, loads each library apart from the others, and runs the smoke script."""
    return start_probe(job, venv, "libraries")
