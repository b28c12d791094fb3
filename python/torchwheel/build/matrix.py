"""Work on many cells: side by side, sharing wheels where tags allow, each failing on its own."""

import contextlib
import functools
import threading
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from torchwheel.build.dist import Dist, Reuse
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.pipeline import Pipeline
from torchwheel.build.records import Record, record_of
from torchwheel.errors import BuildError, TorchwheelError
from torchwheel.findings.diagnosis import explain
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install import Installer, Uv, find_torch
from torchwheel.install.pylock import Lock, lock_path, write_lock
from torchwheel.plan import Artifact, Cell, Check, CheckFailedError, artifacts_of
from torchwheel.system import Log, Progress, Runner, locks, storage
from torchwheel.system.process import CancelledError
from torchwheel.system.resources import Resources
from torchwheel.toolchain import conda, managed
from torchwheel.wheel.built import Wheel


@dataclass
class Result:
    """What became of the cells that share a wheel. It is filled in as the work goes on."""

    cells: tuple[Cell, ...]
    current: Cell  # the last that was worked on, and so the one that any error is in
    records: Sequence[Record] = ()  # of the files in `dist/`: the extension, then any parent
    checks: list[Check] = field(default_factory=list)
    pip_arguments: str = ""  # those that fetch the wheel's torch
    up_to_date: bool = False
    error: TorchwheelError | None = None
    log: Path | None = None
    seconds: float = 0


@dataclass(frozen=True)
class Matrix:
    """One run. `jobs` limits the compiles at a time; by default, cores and memory do."""

    workspace: storage.Workspace
    settings: IndexSettings
    progress: Progress
    jobs: int | None = None
    locked: bool = False
    _cancelled: threading.Event = field(default_factory=threading.Event)
    _unfinished: set[str] = field(default_factory=set)

    def build(self, cells: Sequence[Cell], reuse: Reuse) -> list[Result]:
        self._unfinished.update(cell.group for cell in cells)
        serve = functools.partial(self._build_group, reuse=reuse)
        with ThreadPoolExecutor(min(map(self._slots, cells))) as pool:
            try:
                return [result for done in pool.map(serve, artifacts_of(cells)) for result in done]
            except BaseException:
                self._cancelled.set()
                raise

    def lock(self, cell: Cell) -> Path:
        with self._hold_folders(cell):
            pipeline = self._pipeline(cell, Snapshot.take(self.workspace.root, cell), cell.id)
            path = lock_path(self.workspace.root, cell)
            write_lock(path, cell, pipeline.resolve(Artifact((cell,))))
        self.progress.finish(cell.id)
        return path

    def sdist(self, cell: Cell, wheel: Record, name: str) -> Record:
        """The sdist that goes with a cell's wheel. `name` is that of its work folder and log."""
        dist = self._dist(cell)
        for record in dist.current():
            if (record.role, record.distribution) == ("sdist", wheel.distribution):
                return record
        if not record_of(self.workspace, wheel.file):  # a later cell may have written that name
            problem = f"there is no checked {wheel.file} to compare the sdist with"
            raise BuildError(problem, fix="run the release again")
        artifact, model = Artifact((cell,)), Wheel.read(self.workspace.dist / wheel.file)
        compilation = artifact.compilations[0] if wheel.role == "extension" else artifact.parent
        assert compilation
        try:
            pipeline = self._pipeline(cell, dist.snapshot, name)
            file, check = pipeline.make_sdist(compilation, model, self._slots(cell))
        finally:
            self.progress.finish(cell.id)
        record = dist.new_record(file, "sdist", model.name, Version(model.version).public)
        record = record.adding([cell.id], [check.on(cell)], pipeline.log.notes)
        return dist.deliver({file: record})[0]

    def _build_group(self, artifact: Artifact, reuse: Reuse) -> list[Result]:
        """Build for the oldest Python that has no wheel yet, until every Python has one."""
        results: list[Result] = []
        cells = artifact.cells
        with self._hold_folders(cells[0]):
            while cells:
                results.append(self._try_wheel(Artifact(cells), reuse))
                cells = tuple(cell for cell in cells if cell not in results[-1].cells)
        self._unfinished.discard(artifact.cells[0].group)
        return results

    def _try_wheel(self, candidates: Artifact, reuse: Reuse) -> Result:
        started, first, dist = time.monotonic(), candidates.cells[0], None
        result = Result((first,), first)
        try:
            managed.check_platform(first)
            dist = self._dist(first)
            self._make_and_check(candidates, dist, reuse, result)
        except CancelledError:
            raise
        except Exception as error:  # noqa: BLE001 - the other cells go on, whatever it was
            if dist:
                dist.invalidate([cell.id for cell in result.cells])
            self._record_failure(error, result)
        for cell in result.cells:
            self.progress.finish(cell.id)
        result.seconds = time.monotonic() - started
        return result

    def _make_and_check(
        self, candidates: Artifact, dist: Dist, reuse: Reuse, result: Result
    ) -> None:
        """Get the first cell a wheel, and check it on each candidate that it installs on."""
        first, pipelines = dist.cell, {}
        files = dist.up_to_date(reuse)  # by path; the extension is the first
        if not files:
            pipelines[first.id] = self._pipeline(first, dist.snapshot, first.id)
            wheels = pipelines[first.id].make(Artifact((first,)), lambda: self._jobs_now(first))
            for part, wheel in wheels.items():
                files[wheel.path] = dist.new_record(wheel.path, part, wheel.name, wheel.version)
        extension = next(iter(files.values()))
        artifact = candidates.narrowed_to(extension.file)
        result.cells, result.checks = artifact.cells, [*extension.checks]
        pending = artifact.pending_checks(extension.checks)
        if not pending:
            result.records, result.up_to_date = [*files.values()], True
            result.pip_arguments = dist.local_facts(extension).get("pip_arguments", "")
            return

        for cell, wanted in pending:
            result.current = cell
            if cell.id not in pipelines:
                pipelines[cell.id] = self._pipeline(cell, dist.snapshot, cell.id)
            for check in pipelines[cell.id].check([*map(Wheel.read, files)], wanted):
                result.checks.append(check.on(cell))
        notes = [note for pipeline in pipelines.values() for note in pipeline.log.notes]
        files = {path: r.adding([*pipelines], result.checks, notes) for path, r in files.items()}
        result.pip_arguments = pipelines[result.current.id].installer.source.pip_arguments
        result.records = dist.deliver(files, result.pip_arguments)

    def _record_failure(self, error: Exception, result: Result) -> None:
        result.log = self.workspace.log(result.current.id)
        result.error = _explained(error, result.log)
        if isinstance(error, CheckFailedError):
            result.checks.append(error.check.on(result.current))
        for cell, wanted in Artifact(result.cells).pending_checks(done=()):
            reached = {check.id for check in result.checks if check.python == cell.python}
            left = (each for each in wanted if each not in reached)
            result.checks += [each.not_run("", "an earlier step failed").on(cell) for each in left]

    def _dist(self, cell: Cell) -> Dist:
        snapshot = Snapshot.take(self.workspace.root, cell)
        return Dist(self.workspace, cell, snapshot, self.settings, self._lock_of(cell))

    def _lock_of(self, cell: Cell) -> Lock | None:
        return Lock.read(lock_path(self.workspace.root, cell)) if self.locked else None

    def _pipeline(self, cell: Cell, snapshot: Snapshot, name: str) -> Pipeline:
        """Start a log and find the cell's torch. Only a cell with work to do gets this far."""
        self.workspace.log(name).write_text("")
        runner = Runner(Log(self.workspace.log(name), cell.id, self.progress), self._cancelled)
        uv, lock = Uv(runner, self.settings), self._lock_of(cell)
        source = runner.unless_cancelled(lambda: find_torch(cell, uv))
        runner.log.say(f"torch {source.torch} comes from {source.with_detour}")
        python = functools.partial(conda.install_python, cell.python, uv)
        installer = Installer(cell, source, uv, lock, python if cell.target.is_managed else None)
        return Pipeline(installer, snapshot, self.workspace.work(name), runner.log)

    def _slots(self, cell: Cell) -> int:
        return self.jobs or Resources.detect().compile_jobs(cell.accelerator.compile_memory)

    def _jobs_now(self, cell: Cell) -> int:
        return max(1, self._slots(cell) // len(self._unfinished))

    def _hold_folders(self, cell: Cell) -> contextlib.AbstractContextManager[object]:
        """Have the work folders of the cell's group to oneself."""

        def while_waiting() -> None:
            if self._cancelled.is_set():
                raise CancelledError
            self.progress.stage(cell.id, "waiting for another build of this cell")

        return locks.locked(self.workspace.lock(cell.group), while_waiting)


def _explained(error: Exception, log: Path) -> TorchwheelError:
    """The traceback goes to the log, if there is room for it."""
    with contextlib.suppress(OSError):
        Log(log).write(str(error) if isinstance(error, TorchwheelError) else traceback.format_exc())
    if isinstance(error, TorchwheelError):
        return error
    if isinstance(error, OSError):
        return explain("a file could not be read or written", str(error), fix="check that path")
    return BuildError(f"torchwheel itself failed: {error!r}", fix="report it, with the log")
