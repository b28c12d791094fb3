"""Make a distribution's sdist, and prove it by building a wheel from it."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from torchwheel import toolchain
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.job import Checks, Job, Progress
from torchwheel.build.records import Record, delivered
from torchwheel.build.stages import environment, preflight, sdist, sources
from torchwheel.build.stages.compile import compile_unaided, make_sdist
from torchwheel.build.stages.deliver import deliver
from torchwheel.errors import BuildError
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install.pylock import Lock, lock_path
from torchwheel.install.uv import Uv
from torchwheel.plan.cells import Cell
from torchwheel.system import storage
from torchwheel.system.process import Runner
from torchwheel.system.resources import Resources
from torchwheel.wheel.distribution import Wheel


@dataclass(frozen=True)
class Sdists:
    """Each is made as a cell of its name was, in a work folder of its own."""

    workspace: storage.Workspace
    settings: IndexSettings
    progress: Progress
    jobs: int | None = None
    locked: bool = False

    def log(self, wheel: Record) -> Path:
        return self.workspace.log(_label(wheel))

    def provide(self, cell: Cell, wheel: Record) -> Record:
        """The sdist that goes with a cell's wheel. One that is in `dist/` and fresh is kept."""
        before = Snapshot.take(self.workspace.root, cell)
        for record in delivered(self.workspace, before.fingerprint(cell)):
            is_it = (record.role, record.distribution) == ("sdist", wheel.distribution)
            if is_it and (record.locked or not self.locked):
                return record
        job = self._job(cell, wheel)
        try:
            file = self._make(job, before, self._model(wheel))
        finally:
            self.progress.finish(cell)
        unchanged = Snapshot.take(self.workspace.root, cell) == before
        record = replace(
            wheel,
            file=file.name,
            sha256=storage.sha256_of(file),
            size=file.stat().st_size,
            role="sdist",
            version=Version(wheel.version).public,
            revision=before.revision.commit,
            dirty=before.revision.dirty,
            locked=self.locked,
            inputs=before.fingerprint(cell) if unchanged else None,
            cells=[cell.id],
            checked=job.checks.passed,
            not_checked=job.checks.skipped,
            notes=job.checks.notes,
        )
        deliver(file, record, self.workspace)
        return record

    def _model(self, wheel: Record) -> Wheel:
        """The record is read anew, since a later cell may have written the same file name."""
        path = self.workspace.dist / wheel.file
        record = Record.load(self.workspace.record(wheel.file))
        if not record or not record.describes(path):
            problem = f"there is no checked {wheel.file} to compare the sdist with"
            raise BuildError(problem, fix="run the release again")
        return Wheel.read(path)

    def _make(self, job: Job, snapshot: Snapshot, wheel: Wheel) -> Path:
        """No list of files can show that an sdist is complete, so it is built from."""
        with job.stage(f"sdist of {wheel.name}"):
            venv = environment.prepare_build_env(job, environment.locate_torch(job))
            tools = toolchain.provide(job, venv)
            preflight.check_toolchain(job, tools)
            staged = sources.stage_sources(job, snapshot.checkout)
            made = make_sdist(job, staged, venv, tools)
            file = sdist.finish(job, made, staged, wheel, int(snapshot.revision.source_date_epoch))
        with job.stage(f"build from {file.name}"):
            sdist.lay_out(job, file, staged)
            cuda = bool(job.cell.torch.variant.cuda)
            jobs = self.jobs or Resources.detect().compile_jobs(cuda=cuda)
            try:
                rebuilt = compile_unaided(job, staged, venv, tools, jobs)
            except BuildError as error:
                raise sdist.blame(job, error) from None
            sdist.compare(job, Wheel.read(rebuilt), wheel)
        return file

    def _job(self, cell: Cell, wheel: Record) -> Job:
        self.log(wheel).write_text("")
        runner = Runner(self.log(wheel), functools.partial(self.progress.output, cell))
        folder, uv = self.workspace.work(_label(wheel)), Uv(runner, self.settings)
        lock = Lock.read(lock_path(self.workspace.root, cell)) if self.locked else None
        job = Job(cell, self.workspace.root, folder, uv, self.progress, Checks(), lock)
        return job.for_parent() if wheel.role == "parent" else job


def _label(wheel: Record) -> str:
    return f"sdist-{wheel.distribution}"
