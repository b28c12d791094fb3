"""Run many cells: side by side, sharing wheels where tags allow, each failing on its own."""

import contextlib
import functools
import itertools
import threading
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from torchwheel import pipeline, storage
from torchwheel.checkout import Checkout
from torchwheel.diagnosis import explain
from torchwheel.errors import BuildError, TorchwheelError
from torchwheel.install.settings import IndexSettings
from torchwheel.install.uv import Uv
from torchwheel.job import Checks, Job, Progress
from torchwheel.plan import Cell
from torchwheel.process import CancelledError, Runner
from torchwheel.records import Record
from torchwheel.resources import Resources
from torchwheel.stages.deliver import deliver
from torchwheel.stages.environment import locate_torch


@dataclass(frozen=True)
class Built:
    """A wheel that reached `dist/`. `torch_arguments` make pip take the torch that it is for."""

    cells: tuple[Cell, ...]
    seconds: float
    record: Record
    torch_arguments: str


@dataclass(frozen=True)
class Failed:
    """Cells that have no wheel, because of an error in the cell whose log this is."""

    cells: tuple[Cell, ...]
    seconds: float
    error: TorchwheelError
    log: Path


Outcome = Built | Failed


@dataclass
class Matrix:
    """One run. `jobs` limits the compiles at a time; by default, cores and memory do."""

    workspace: storage.Workspace
    settings: IndexSettings
    progress: Progress
    jobs: int | None = None
    resources: Resources = field(default_factory=Resources.detect)
    _cancelled: threading.Event = field(default_factory=threading.Event)
    _unfinished: set[str] = field(default_factory=set)

    def build(self, cells: Sequence[Cell]) -> list[Outcome]:
        groups = [list(group) for _, group in itertools.groupby(cells, key=lambda c: c.group)]
        self._unfinished = {cell.group for cell in cells}
        self.workspace.create()
        with ThreadPoolExecutor(min(map(self._slots, cells))) as pool:
            try:
                return [outcome for done in pool.map(self._build_group, groups) for outcome in done]
            except BaseException:
                self._cancelled.set()
                raise

    def _slots(self, cell: Cell) -> int:
        return self.jobs or self.resources.compile_jobs(cuda=bool(cell.torch.variant.cuda))

    def _share(self, cell: Cell) -> int:
        return max(1, self._slots(cell) // len(self._unfinished))

    def _build_group(self, cells: list[Cell]) -> list[Outcome]:
        """Build for the oldest Python that has no wheel yet, until every Python has one."""
        outcomes: list[Outcome] = []
        first = self._job(cells[0], Checks())

        def while_waiting() -> None:
            first.stop_if_cancelled()
            self.progress.stage(first.cell, "waiting for another build of this cell")

        with storage.locked(self.workspace.lock(first.cell.group), while_waiting):
            while cells:
                outcomes.append(self._build_wheel(cells))
                cells = [cell for cell in cells if cell not in outcomes[-1].cells]
        self._unfinished.discard(first.cell.group)
        return outcomes

    def _build_wheel(self, candidates: list[Cell]) -> Outcome:
        started, checks = time.monotonic(), Checks()
        first = job = self._job(candidates[0], checks)
        served = [first.cell]
        try:
            self.workspace.log(first.cell.id).write_text("")
            source = locate_torch(first)
            checkout = Checkout.scan(self.workspace.root, first.cell.project.folder)
            jobs = functools.partial(self._share, first.cell)
            wheel = pipeline.make_wheel(first, source, checkout, jobs)
            served += [cell for cell in candidates[1:] if wheel.installs_on(cell.python)]
            pipeline.check_wheel(first, wheel, source)
            pipeline.check_floor(first, wheel)
            for cell in served[1:]:
                job = self._job(cell, checks)
                self.workspace.log(cell.id).write_text("")
                pipeline.check_wheel(job, wheel, locate_torch(job))
            record = deliver(wheel, served, checks, self.workspace)
            return Built(tuple(served), time.monotonic() - started, record, source.pip_arguments)
        except CancelledError:
            raise
        except Exception as error:  # noqa: BLE001 - the other cells go on, whatever it was
            log = self.workspace.log(job.cell.id)
            return Failed(tuple(served), time.monotonic() - started, _explained(error, job), log)
        finally:
            for cell in served:
                self.progress.finish(cell)

    def _job(self, cell: Cell, checks: Checks) -> Job:
        on_line = functools.partial(self.progress.output, cell)
        runner = Runner(self.workspace.log(cell.id), on_line, self._cancelled)
        folder = self.workspace.work(cell.id)
        return Job(
            cell, self.workspace.root, folder, Uv(runner, self.settings), self.progress, checks
        )


def _explained(error: Exception, job: Job) -> TorchwheelError:
    """The traceback goes to the log, if there is room for it."""
    with contextlib.suppress(OSError):
        job.runner.write(
            str(error) if isinstance(error, TorchwheelError) else traceback.format_exc()
        )
    if isinstance(error, TorchwheelError):
        return error
    if isinstance(error, OSError):
        return explain("a file could not be read or written", str(error), fix="check that path")
    return BuildError(f"torchwheel itself failed: {error!r}", fix="report it, with the log")
