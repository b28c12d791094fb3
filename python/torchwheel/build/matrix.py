"""Run many cells: side by side, sharing wheels where tags allow, each failing on its own."""

import contextlib
import functools
import itertools
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchwheel import toolchain
from torchwheel.build import pipeline
from torchwheel.build.dist import Delivery, Ledger, Reuse
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.job import Checks, Job, Progress
from torchwheel.build.locking import lock_cell
from torchwheel.build.stages.environment import locate_torch
from torchwheel.build.stages.smoke import Standby
from torchwheel.errors import BuildError, TorchwheelError
from torchwheel.findings.diagnosis import explain
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install.pylock import Lock, lock_path
from torchwheel.install.source import Source
from torchwheel.install.uv import Uv
from torchwheel.plan.cells import Cell
from torchwheel.system import locks, storage
from torchwheel.system.process import CancelledError, Runner
from torchwheel.system.resources import Resources
from torchwheel.wheel.distribution import Wheel, installs_on


@dataclass(frozen=True)
class Built:
    """Cells whose wheels are in `dist/`."""

    cells: tuple[Cell, ...]
    seconds: float
    delivery: Delivery
    up_to_date: bool = False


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
    reuse: Reuse = Reuse.THIS_MACHINES
    locked: bool = False
    resources: Resources = field(default_factory=Resources.detect)
    _cancelled: threading.Event = field(default_factory=threading.Event)
    _sources: dict[str, Source] = field(default_factory=dict)
    _unfinished: set[str] = field(default_factory=set)

    def build(self, cells: Sequence[Cell]) -> list[Outcome]:
        groups = [list(group) for _, group in itertools.groupby(cells, key=lambda c: c.group)]
        self._unfinished = {cell.group for cell in cells}
        self.workspace.create()
        with (
            locks.in_use(self.workspace.folder, storage.cache_folder()),
            ThreadPoolExecutor(min(map(self._slots, cells))) as pool,
        ):
            try:
                return [outcome for done in pool.map(self._build_group, groups) for outcome in done]
            except BaseException:
                self._cancelled.set()
                raise

    def lock(self, cells: Sequence[Cell]) -> list[Path]:
        self.workspace.create()
        written = []
        for cell in cells:
            job = self._job(cell, Checks())
            with locks.in_use(self.workspace.folder, storage.cache_folder()), self._turn(cell):
                checkout = Snapshot.take(self.workspace.root, cell).checkout
                written.append(lock_cell(job, self._begin(job), checkout))
            self.progress.finish(cell)
        return written

    def _slots(self, cell: Cell) -> int:
        return self.jobs or self.resources.compile_jobs(cuda=bool(cell.torch.variant.cuda))

    def _share(self, cell: Cell) -> int:
        return max(1, self._slots(cell) // len(self._unfinished))

    @contextlib.contextmanager
    def _turn(self, cell: Cell) -> Iterator[None]:
        """Have the work folders of the cell's group to oneself."""

        def while_waiting() -> None:
            if self._cancelled.is_set():
                raise CancelledError
            self.progress.stage(cell, "waiting for another build of this cell")

        with storage.locked(self.workspace.lock(cell.group), while_waiting):
            yield

    def _build_group(self, cells: list[Cell]) -> list[Outcome]:
        """Build for the oldest Python that has no wheel yet, until every Python has one."""
        outcomes: list[Outcome] = []
        with self._turn(first := cells[0]):
            while cells:
                outcomes.append(self._build_wheel(cells))
                cells = [cell for cell in cells if cell not in outcomes[-1].cells]
        self._unfinished.discard(first.group)
        return outcomes

    def _build_wheel(self, candidates: list[Cell]) -> Outcome:
        """Get the first cell a wheel, and check it on each candidate that it installs on."""
        started, served = time.monotonic(), candidates[:1]
        job, ledger, standby = self._job(candidates[0], Checks()), None, Standby()
        try:
            toolchain.check_platform(job.cell)
            job = self._with_lock(job)
            snapshot = Snapshot.take(self.workspace.root, job.cell)
            ledger = Ledger(self.workspace, job.cell, snapshot, self.settings, job.lock)
            if kept := ledger.fresh(self.reuse):
                wheels, checks, checked = ledger.reopen(kept)
            else:
                wheels, checks, checked = self._make(job, snapshot, standby), job.checks, []
            served = [cell for cell in candidates if installs_on(wheels[0].path.name, cell.python)]
            unchecked = [cell for cell in served if cell.id not in checked]
            if kept and not unchecked:
                return Built(tuple(served), time.monotonic() - started, kept, up_to_date=True)
            for cell in unchecked:
                job = self._with_lock(self._job(cell, checks))
                pipeline.check_wheels(job, wheels, self._begin(job), standby, on_floor=not checked)
                checked.append(cell.id)
            delivery = ledger.enter(wheels, checked, checks, self._begin(job).pip_arguments)
            return Built(tuple(served), time.monotonic() - started, delivery)
        except CancelledError:
            raise
        except Exception as error:  # noqa: BLE001 - the other cells go on, whatever it was
            if ledger:
                ledger.doubt([cell.id for cell in served])
            log = self.workspace.log(job.cell.id)
            return Failed(tuple(served), time.monotonic() - started, _explained(error, job), log)
        finally:
            standby.close()
            for cell in served:
                self.progress.finish(cell)

    def _with_lock(self, job: Job) -> Job:
        return replace(job, lock=Lock.read(lock_path(job.root, job.cell))) if self.locked else job

    def _make(self, job: Job, snapshot: Snapshot, standby: Standby) -> list[Wheel]:
        job = replace(job, revision=snapshot.revision)
        jobs = functools.partial(self._share, job.cell)
        return pipeline.make_wheels(job, self._begin(job), snapshot.checkout, jobs, standby)

    def _begin(self, job: Job) -> Source:
        """Start a cell's log and find its torch, once, and only if there is work to do."""
        if job.cell.id not in self._sources:
            self.workspace.log(job.cell.id).write_text("")
            self._sources[job.cell.id] = locate_torch(job)
        return self._sources[job.cell.id]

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
