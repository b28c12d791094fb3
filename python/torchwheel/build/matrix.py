"""Work on many cells: side by side, sharing wheels where tags allow, each failing on its own."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeVar

from packaging.version import Version

from torchwheel.build import resolution
from torchwheel.build.bundle.compiled import (
    CompiledPart,
    PartsWorkspace,
    awaited_by,
    fold_into_bundles,
    missing_parts,
)
from torchwheel.build.dist import Dist, Reuse
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.freshness import Memo
from torchwheel.build.load.pace import Allowance
from torchwheel.build.overlap import note_overlaps
from torchwheel.build.pipeline import Pipeline
from torchwheel.build.records import Record, record_of
from torchwheel.build.result import Result
from torchwheel.build.stages import sdist
from torchwheel.build.stages.smoke import old_cpu
from torchwheel.errors import BuildError, TorchwheelError
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install import Installer, Uv, find_torch
from torchwheel.install.pylock import Lock, lock_path, write_lock
from torchwheel.plan import Artifact, Cell, Check, CheckId, artifacts_of
from torchwheel.system import Log, Progress, Runner, locks, storage
from torchwheel.system.process import CancelledError, side_by_side
from torchwheel.toolchain import cross, managed, pythons
from torchwheel.wheel.built import Wheel

_T = TypeVar("_T")


@dataclass(frozen=True)
class _Wheels:
    """A cell's extension and then any parent: new ones in its work folder, or those in `dist/`."""

    records: dict[Path, Record]
    memo: Memo | None
    made_by: Pipeline | None = None  # None if they were up to date
    matches_snapshot: bool = True

    @classmethod
    def up_to_date(cls, dist: Dist, reuse: Reuse) -> Self | None:
        records = dist.up_to_date(reuse)
        if not records:
            return None
        return cls(records, Memo.load(dist.workspace, next(iter(records.values()))))

    @property
    def extension(self) -> Record:
        return next(iter(self.records.values()))

    @property
    def doubts(self) -> set[CheckId]:
        return self.made_by.doubts if self.made_by else set()


@dataclass(frozen=True)
class Matrix:
    """One run. `jobs` limits the compiles at a time; by default, cores and memory do."""

    workspace: storage.Workspace
    settings: IndexSettings
    progress: Progress
    jobs: int | None = None
    locked: bool = False
    build_tag: str = ""
    _cancelled: threading.Event = field(default_factory=threading.Event)
    _unfinished: set[str] = field(default_factory=set)
    _logs: set[str] = field(default_factory=set)  # that this run has begun

    def build(self, cells: Sequence[Cell], reuse: Reuse) -> list[Result]:
        """First all that is compiled, and then each bundle that has all of its parts."""
        unmade = self._without_finished_bundles(cells, reuse)
        compiled = self._build_each([cell.as_part for cell in unmade], reuse)
        plain = [result for result in compiled if not result.current.is_part]
        parts = [result for result in compiled if result.current.is_part]
        missing = missing_parts(
            unmade, parts, lambda it: self._is_up_to_date(it, Reuse.ANY_MACHINES)
        )
        for part in parts:
            self.workspace.dist.mkdir(exist_ok=True)  # a CI job copies it, whatever it has built
            part.awaited = awaited_by(part, cells, missing)
        bundles = (cell for cell in cells if cell.parts)
        ready = [cell for cell in bundles if missing.isdisjoint(part.id for part in cell.parts)]
        results = plain + self._build_each(ready, reuse)
        note_overlaps(self.workspace, results)
        return fold_into_bundles(parts, results)

    def _without_finished_bundles(self, cells: Sequence[Cell], reuse: Reuse) -> list[Cell]:
        """A bundle that is up to date needs no parts, and may have been copied here without any."""
        bundles = {cell.parts[0].id: cell for cell in cells if cell.parts}
        finished = {name for name, cell in bundles.items() if self._is_up_to_date(cell, reuse)}
        return [cell for cell in cells if not (cell.parts and cell.parts[0].id in finished)]

    def _build_each(self, cells: Sequence[Cell], reuse: Reuse) -> list[Result]:
        artifacts = artifacts_of(cells)
        self._unfinished.update(it.cells[0].wheel_group for it in artifacts)
        jobs = [functools.partial(self._build_group, it, reuse) for it in artifacts]
        slots = (Allowance(self.jobs).slots(self.workspace, it.cells[0]) for it in artifacts)
        groups = side_by_side(jobs, min(slots, default=1), self._cancelled)
        return [result for own in groups for result in own]

    def _is_up_to_date(self, cell: Cell, reuse: Reuse) -> bool:
        with contextlib.suppress(TorchwheelError, OSError):  # its build will report it
            return bool(self.dist(cell).up_to_date(reuse))
        return False

    def cancellably(self, work: Callable[[], _T]) -> _T:
        """Do it in another thread, so that on Ctrl-C this one is free to stop its processes."""
        return side_by_side([work], 1, self._cancelled)[0]

    def stop_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError

    def lock(self, cell: Cell) -> Path:
        cell = cell.as_part
        with self.hold_folders(cell):
            pipeline = self.pipeline(cell, Snapshot.take(self.workspace.root, cell), cell.id, [])
            path = lock_path(self.workspace.root, cell)
            others = resolution.pin_the_rest(pipeline)
            write_lock(path, cell, resolution.resolve_packages(pipeline), others)
        self.progress.finish(cell.id)
        return path

    def sdist(self, cell: Cell, wheel: Record, name: str) -> Record:
        """The sdist that goes with a cell's wheel. `name` is that of its work folder and log."""
        cell = cell.bundled[-1]  # one compile yields one build of a bundle
        dist = self.dist(cell)
        for record in dist.current():
            if (record.role, record.distribution) == ("sdist", wheel.distribution):
                return record
        if not record_of(self.workspace, wheel.file):  # a later cell may have written that name
            problem = f"there is no checked {wheel.file} to compare the sdist with"
            raise BuildError(problem, fix="run the release again")
        artifact = Artifact((cell,))
        model = sdist.model_of(Wheel.read(self.workspace.dist / wheel.file), cell)
        compilation = artifact.compilations[0] if wheel.role == "extension" else artifact.parent
        assert compilation
        _ = model.sources  # read now, since the file in dist/ may change during the build
        try:
            pipeline = self.pipeline(cell, dist.snapshot, name, [])
            file, check = pipeline.make_sdist(compilation, model, Allowance(self.jobs))
        finally:
            self.progress.finish(cell.id)
        record = dist.new_record(file, "sdist", model.name, Version(model.version).public)
        record = record.adding(cells=[cell.id], checks=[check.on(cell)], notes=pipeline.log.notes)
        memo = dist.memo(pipeline.outside_files)
        return dist.deliver({file: record}, memo, matches_snapshot=pipeline.matches_snapshot)[0]

    def _build_group(self, artifact: Artifact, reuse: Reuse) -> list[Result]:
        """Build for the oldest Python that has no wheel yet, until every Python has one."""
        results: list[Result] = []
        cells = artifact.cells
        with self.hold_folders(cells[0]):
            while cells:
                results.append(self._try_wheel(Artifact(cells), reuse))
                cells = tuple(cell for cell in cells if cell not in results[-1].cells)
        self._unfinished.discard(artifact.cells[0].wheel_group)
        return results

    def _try_wheel(self, candidates: Artifact, reuse: Reuse) -> Result:
        """One wheel's result. An error ends up in it, and is not raised."""
        started, first = time.monotonic(), candidates.cells[0]
        dist = None
        result = Result(candidates.oldest, first)
        try:
            managed.check_platform(first)
            dist = self.dist(first)
            self._make_and_check(candidates, dist, reuse, result)
        except CancelledError:
            raise
        except Exception as error:  # noqa: BLE001 - the other cells go on, whatever it was
            if dist:
                dist.invalidate([cell.id for cell in result.cells])
            result.fail(error, self.workspace.log(result.current.id), self.workspace.root)
            result.mark_the_rest_not_run()
        for cell in result.cells:
            self.progress.finish(cell.id)
        result.seconds = time.monotonic() - started
        return result

    def _make_and_check(
        self, candidates: Artifact, dist: Dist, reuse: Reuse, result: Result
    ) -> None:
        """Get the first cell a wheel, and check it on each candidate that it installs on."""
        wheels = _Wheels.up_to_date(dist, reuse) or self._make(dist, reuse, result.notes)
        extension = wheels.extension
        artifact = candidates.narrowed_to(extension.file)
        result.cells, result.checks = artifact.cells, [*extension.checks]
        if dist.cell.is_part and wheels.made_by:  # it is checked in its bundle
            result.records = _keep_part(wheels, dist, result)
        elif pending := artifact.pending_checks(extension.checks):
            result.records = self._check_and_deliver(wheels, pending, dist, result)
        else:
            result.records, result.up_to_date = [*wheels.records.values()], True
            result.pip_arguments = wheels.memo.pip_arguments if wheels.memo else ""

    def _make(self, dist: Dist, reuse: Reuse, notes: list[str]) -> _Wheels:
        cell, pipeline = dist.cell, self._start(dist, reuse, notes)
        if cell.parts:
            made = pipeline.merge([CompiledPart.find(self.dist(part)) for part in cell.parts])
        else:
            made = pipeline.make(Artifact((cell,)), self._allowance_now)
        return _Wheels(
            dist.wheel_records(made),
            dist.memo(pipeline.outside_files),
            made_by=pipeline,
            matches_snapshot=pipeline.matches_snapshot,
        )

    def _check_and_deliver(
        self,
        wheels: _Wheels,
        pending: Sequence[tuple[Cell, Sequence[CheckId]]],
        dist: Dist,
        result: Result,
    ) -> list[Record]:
        """A check that fails raises, so only wheels that have passed reach `dist/`."""
        pipelines = {dist.cell.id: wheels.made_by} if wheels.made_by else {}
        for cell, wanted in pending:
            result.current = cell
            if cell.id not in pipelines:
                pipelines[cell.id] = self.pipeline(cell, dist.snapshot, cell.id, result.notes)
            now, deferred = _defer_slow_check(cell, wanted, wheels.doubts)
            files = [Wheel.read(path) for path in wheels.records]
            result.add_checks(cell, pipelines[cell.id].check(files, now))
            result.add_checks(cell, deferred)
        result.pip_arguments = pipelines[result.current.id].installer.source.pip_arguments

        records = {
            path: record.adding(cells=pipelines.keys(), checks=result.checks, notes=result.notes)
            for path, record in wheels.records.items()
        }
        extension = next(iter(records))
        records[extension] = records[extension].with_operators(result.operators)
        memo = wheels.memo and replace(wheels.memo, pip_arguments=result.pip_arguments)
        return dist.deliver(records, memo, matches_snapshot=wheels.matches_snapshot)

    def _start(self, dist: Dist, reuse: Reuse, notes: list[str]) -> Pipeline:
        """The pipeline that makes a new wheel."""
        cell = dist.cell
        pipeline = self.pipeline(cell, dist.snapshot, cell.id, notes)
        if reasons := [why for why in map(dist.why_stale, dist.named()) if why]:
            old = "its build for the bundle" if cell.is_part else "the wheel in dist/"
            pipeline.log.say(f"{old} is stale: {reasons[-1]}")
        if reuse is not Reuse.NOBODYS or cell.parts:
            return pipeline
        if self.settings.offline:  # keep the venvs, which could not be downloaded again
            storage.remove(pipeline.folder / "build")
        else:
            storage.remove(pipeline.folder)
        resolution.follow_revisions(pipeline)
        return replace(pipeline, trusts_cache=False)

    def dist(self, cell: Cell) -> Dist:
        root = self.workspace.root
        snapshot = Snapshot.take(root, cell)
        locked = [lock for each in cell.bundled if (lock := self._lock_of(each))]
        if cell.is_part:
            return Dist(PartsWorkspace(root, cell.group), cell, snapshot, locked, self.settings)
        return Dist(self.workspace, cell, snapshot, locked, self.settings, self.build_tag)

    def _lock_of(self, cell: Cell) -> Lock | None:
        return Lock.read(lock_path(self.workspace.root, cell)) if self.locked else None

    def pipeline(self, cell: Cell, snapshot: Snapshot, name: str, notes: list[str]) -> Pipeline:
        """Start a log and find the cell's torch. Only a cell with work to do gets this far."""
        cross.require_runnable(cell)
        if name not in self._logs:
            self.workspace.log(name).write_text("")
            self._logs.add(name)
        log = Log(self.workspace.log(name), cell.id, self.progress, notes=notes)
        uv = Uv.of(cell.target, Runner(log, self._cancelled), self.settings)
        lock = self._lock_of(cell)
        self.progress.stage(cell.id, "look for torch")
        source = find_torch(cell, uv)
        log.say(f"torch {source.torch} comes from {source.with_detour}")
        if ignored := uv.settings.ignored_in_words:
            log.say(f"{ignored}; a build uses only those in `extra-indexes`")
        python = functools.partial(pythons.install_for, cell, uv)
        installer = Installer(cell, source, uv, lock, python if cell.target.is_managed else None)
        build_tag = "" if cell.is_part else self.build_tag
        return Pipeline(installer, snapshot, self.workspace.work(name), log, build_tag)

    def _allowance_now(self) -> Allowance:
        return Allowance(self.jobs, len(self._unfinished))

    @contextlib.contextmanager
    def hold_folders(self, cell: Cell) -> Iterator[None]:
        """Have the work folders of the cell's group to oneself, or of its whole bundle."""

        def while_waiting() -> None:
            self.stop_if_cancelled()
            self.progress.stage(cell.id, "waiting for another build of this cell")

        with contextlib.ExitStack() as held:
            for each in cell.on_each_torch:
                held.enter_context(locks.locked(self.workspace.lock(each.group), while_waiting))
            yield


def _keep_part(wheels: _Wheels, dist: Dist, result: Result) -> list[Record]:
    """Store a bundle's new part, with what the checks of that bundle have to know of it."""
    ids, doubts = [cell.id for cell in result.cells], sorted(wheels.doubts)
    records = {
        path: replace(record, doubts=doubts).adding(cells=ids, notes=result.notes)
        for path, record in wheels.records.items()
    }
    return dist.deliver(records, wheels.memo, matches_snapshot=wheels.matches_snapshot)


def _defer_slow_check(
    cell: Cell, wanted: Sequence[CheckId], doubts: Collection[CheckId]
) -> tuple[list[CheckId], list[Check]]:
    """The checks to make now, and an entry for one that is too slow to make without a cause."""
    slow = CheckId.OLD_CPU
    if slow not in wanted or slow in {*doubts, *cell.target.require_checks}:
        return [*wanted], []
    gap = slow.not_run(old_cpu.SUBJECT, "it is left to `torchwheel test` and `release`")
    return [each for each in wanted if each != slow], [replace(gap, deferred=True)]
