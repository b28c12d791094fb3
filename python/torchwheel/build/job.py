"""What the stages are given to work on one cell, and what they report back."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, TypeVar

from torchwheel.build.parent import cell_of_parent, is_extension
from torchwheel.install.companions import Companions
from torchwheel.install.pylock import Lock
from torchwheel.install.source import Source
from torchwheel.install.uv import Uv
from torchwheel.install.venv import Venv
from torchwheel.plan.cells import Cell
from torchwheel.system.process import CancelledError, Runner
from torchwheel.system.revision import Revision

_T = TypeVar("_T")
_POLL_SECONDS = 0.05


class Progress(Protocol):
    """Whoever shows a run to the user. Called from several threads."""

    def stage(self, cell: Cell, name: str) -> None: ...
    def output(self, cell: Cell, line: str) -> None: ...
    def say(self, cell: Cell, text: str) -> None: ...
    def finish(self, cell: Cell) -> None: ...


@dataclass
class Checks:
    """What is known of a wheel. A check that could not run is in `skipped`, never in `passed`."""

    passed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    worth_retrying: bool = False  # a check was skipped for a reason that may pass, like an outage


@dataclass(frozen=True)
class Job:
    """One cell's work. `root` holds the configuration, and `folder` is this job's to fill."""

    cell: Cell
    root: Path
    folder: Path
    uv: Uv
    progress: Progress
    checks: Checks
    lock: Lock | None = None
    revision: Revision = field(default_factory=Revision)

    @property
    def runner(self) -> Runner:
        return self.uv.runner

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.stop_if_cancelled()
        self.progress.stage(self.cell, name)
        self.runner.write(f"=== {name}")
        started = time.monotonic()
        yield
        self.runner.write(f"=== {name}: {time.monotonic() - started:.1f} s\n")

    def say(self, text: str) -> None:
        """Tell the user now."""
        self.runner.write(text)
        self.progress.say(self.cell, text)

    def note(self, text: str) -> None:
        """Tell the user in the summary, and keep it in the wheel's record."""
        self.runner.write(f"note: {text}")
        if text not in self.checks.notes:
            self.checks.notes.append(text)

    def stop_if_cancelled(self) -> None:
        if self.runner.cancelled.is_set():
            raise CancelledError

    def wait_for(self, future: futures.Future[_T]) -> _T:
        while not futures.wait([future], _POLL_SECONDS).done:
            self.stop_if_cancelled()
        return future.result()

    def ask_index(self, question: Callable[[], _T]) -> _T:
        """An HTTP request cannot be stopped, so a job that is cancelled leaves it behind."""
        future: futures.Future[_T] = futures.Future()

        def answer() -> None:
            try:
                future.set_result(question())
            except Exception as error:  # noqa: BLE001 - raised in the thread that waits
                future.set_exception(error)

        threading.Thread(target=answer, daemon=True).start()
        return self.wait_for(future)

    def venv(self, name: str, source: Source) -> Venv:
        """`name` is `<the lock's group>-env`."""
        overrides = self.cell.target.overrides
        pins = self.lock.of(name.removesuffix("-env")) if self.lock else ()
        return Venv(self.folder / name, self.cell.python, source, self.uv, overrides, pins)

    def for_parent(self) -> "Job":
        """The job that builds the parent package, in a folder of its own."""
        lock = Lock({"build": self.lock.of("parent")}) if self.lock else None
        return replace(
            self, cell=cell_of_parent(self.cell), folder=self.folder / "parent", lock=lock
        )

    def runtime_requirements(
        self, declared: Sequence[str], source: Source, extension: str | None = None
    ) -> list[str]:
        """What to install beside the cell's wheels. The extension itself is on no index yet."""
        wanted = filter(self.cell.applies, declared)
        others = [text for text in wanted if not is_extension(text, self.cell, extension)]
        return self.pin_companions(others, source)

    def pin_companions(self, requirements: Sequence[str], source: Source) -> list[str]:
        """Every venv with the cell's torch gets the same release of a companion."""
        if self.lock:
            return list(requirements)
        cell, target = self.cell, self.cell.target
        declared = [*target.companions, *cell.project.build_requires, *cell.project.dependencies]
        declared += cell.parent.dependencies if cell.parent else ()
        limits = declared if source.torch == cell.torch else []
        settings = self.uv.settings
        companions = Companions(source, cell.python, settings, limits, target.overrides, self.note)
        return self.ask_index(lambda: companions.pinned(requirements))

    def variables(self) -> dict[str, str]:
        """What a project's build and tests are told about the cell."""
        target = self.cell.target
        told = {
            "TORCHWHEEL_TARGET": target.name,
            "TORCHWHEEL_TORCH_VERSION": str(self.cell.torch.release),
            "TORCHWHEEL_STABLE_ABI": str(target.stable_abi or ""),
            "TORCH_CUDA_ARCH_LIST": ";".join(map(str, target.archs)),
        }
        return {**target.env, **{name: value for name, value in told.items() if value}}
