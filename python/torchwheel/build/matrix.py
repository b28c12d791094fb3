"""Work on many cells: side by side, sharing wheels where tags allow, each failing on its own."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from packaging.version import Version

from torchwheel.build import resolution
from torchwheel.build.bundle.compiled import (
    Compiled,
    PartsWorkspace,
    awaited_by,
    folded,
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
        parts = [result for result in compiled if result.current.is_part]
        missing = missing_parts(
            unmade, parts, lambda it: self._is_up_to_date(it, Reuse.ANY_MACHINES)
        )
        for part in parts:
            self.workspace.dist.mkdir(exist_ok=True)  # a CI job copies it, whatever it has built
            part.awaited = awaited_by(part, cells, missing)
        whole = [it for it in cells if it.parts and missing.isdisjoint(p.id for p in it.parts)]
        results = [result for result in compiled if not result.current.is_part]
        results += self._build_each(whole, reuse)
        note_overlaps(self.workspace, results)
        return folded(parts, results)

    def _without_finished_bundles(self, cells: Sequence[Cell], reuse: Reuse) -> list[Cell]:
        """One that is up to date needs no parts. It may have come here without them."""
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
        """In a thread, so that Ctrl-C finds this one free to stop all that it has started."""
        return side_by_side([work], 1, self._cancelled)[0]

    def stop_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError

    def lock(self, cell: Cell) -> Path:
        cell = cell.as_part
        with self.hold_folders(cell):
            pipeline = self.pipeline(cell, Snapshot.take(self.workspace.root, cell), cell.id, [])
            path, others = lock_path(self.workspace.root, cell), resolution.pin_the_rest(pipeline)
            write_lock(path, cell, resolution.resolve_packages(pipeline), others)
        self.progress.finish(cell.id)
        return path

    def sdist(self, cell: Cell, wheel: Record, name: str) -> Record:
        """The sdist that goes with a cell's wheel. `name` is that of its work folder and log."""
        dist = self.dist(cell := cell.bundled[-1])  # one compile yields one build of a bundle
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
        record = record.adding([cell.id], [check.on(cell)], pipeline.log.notes)
        memo = dist.memo(pipeline.outside_files, "")
        return dist.deliver({file: record}, memo, is_settled=pipeline.is_settled)[0]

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
        started, first, dist = time.monotonic(), candidates.cells[0], None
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
        first, pipelines, doubts = dist.cell, {}, set[CheckId]()
        files = dist.up_to_date(reuse)  # by path; the extension is the first
        if files:
            memo, is_settled = Memo.load(self.workspace, next(iter(files.values()))), True
        else:
            pipeline = pipelines[first.id] = self._start(dist, reuse, result.notes)
            if first.parts:
                made = pipeline.merge([Compiled.find(self.dist(it)) for it in first.parts])
            else:
                made = pipeline.make(Artifact((first,)), self._allowance_now)
            files, doubts = dist.wheel_records(made), pipeline.doubts
            memo, is_settled = dist.memo(pipeline.outside_files, ""), pipeline.is_settled
        extension = next(iter(files.values()))
        artifact = candidates.narrowed_to(extension.file)
        result.cells, result.checks = artifact.cells, [*extension.checks]
        pending = artifact.pending_checks(extension.checks)
        if first.is_part and pipelines:  # it is checked in its bundle
            ids = [cell.id for cell in artifact.cells]
            noted = {at: replace(it, doubts=sorted(doubts)) for at, it in files.items()}
            files = {at: it.adding(ids, (), result.notes) for at, it in noted.items()}
            result.records = dist.deliver(files, memo, is_settled=is_settled)
            return
        if not pending:
            result.records, result.up_to_date = [*files.values()], True
            result.pip_arguments = memo.pip_arguments if memo else ""
            return

        for cell, wanted in pending:
            result.current = cell
            if cell.id not in pipelines:
                pipelines[cell.id] = self.pipeline(cell, dist.snapshot, cell.id, result.notes)
            now, later = _split(cell, wanted, doubts)
            result.learn(cell, pipelines[cell.id].check([*map(Wheel.read, files)], now))
            result.learn(cell, later)
        learnt = [*pipelines], result.checks, result.notes
        files = {path: record.adding(*learnt) for path, record in files.items()}
        path, extension = next(iter(files.items()))
        files[path] = extension.registering(result.operators)
        result.pip_arguments = pipelines[result.current.id].installer.source.pip_arguments
        memo = memo and replace(memo, pip_arguments=result.pip_arguments)
        result.records = dist.deliver(files, memo, is_settled=is_settled)

    def _start(self, dist: Dist, reuse: Reuse, notes: list[str]) -> Pipeline:
        """The pipeline that makes a new wheel."""
        cell = dist.cell
        pipeline = self.pipeline(cell, dist.snapshot, cell.id, notes)
        if reasons := [why for why in map(dist.why_stale, dist.named()) if why]:
            old = "its build for the bundle" if cell.is_part else "the wheel in dist/"
            pipeline.log.say(f"{old} is stale: {reasons[-1]}")
        if reuse is not Reuse.NOBODYS or cell.parts:
            return pipeline
        if self.settings.offline:  # the venvs might not be had again
            storage.remove(pipeline.folder / "build")
        else:
            storage.remove(pipeline.folder)
        resolution.follow_revisions(pipeline)
        return replace(pipeline, trusts_cache=False)

    def dist(self, cell: Cell) -> Dist:
        root = self.workspace.root
        snapshot, locked = (
            Snapshot.take(root, cell),
            [*filter(None, map(self._lock_of, cell.bundled))],
        )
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


def _split(
    cell: Cell, wanted: Sequence[CheckId], doubts: Collection[CheckId]
) -> tuple[list[CheckId], list[Check]]:
    """The checks to make now, and an entry for one that is too slow to make without a cause."""
    slow = CheckId.OLD_CPU
    if slow not in wanted or slow in {*doubts, *cell.target.require_checks}:
        return [*wanted], []
    gap = slow.not_run(old_cpu.SUBJECT, "it is left to `torchwheel test` and `release`")
    return [each for each in wanted if each != slow], [replace(gap, deferred=True)]
