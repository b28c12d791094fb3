"""A cell's files in `dist/`: which are up to date, and how new ones get there."""

import contextlib
import enum
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchwheel.build import outcomes
from torchwheel.build.final_wheel import FinalWheel, debug_symbols_of
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.freshness import Inputs, Memo
from torchwheel.build.records import Record, Role, record_of
from torchwheel.build.variables import hashed
from torchwheel.plan import WheelRole, is_torch, required_of
from torchwheel.system import locks, storage
from torchwheel.wheel.built import build_number_of, build_tag_of


class Reuse(enum.Enum):
    """Whose wheels to keep, if their inputs are unchanged."""

    NOBODYS = enum.auto()
    THIS_MACHINES = enum.auto()
    ANY_MACHINES = enum.auto()


@dataclass(frozen=True)
class Dist(Inputs):
    """`dist/` as it concerns one cell, whose inputs were these when the work began."""

    build_tag: str = ""  # if empty, a wheel with any will do

    @property
    def _torch(self) -> str:
        """A bundle goes by its newest."""
        return str(self.cell.bundled[-1].torch)

    def named(self) -> list[Record]:
        """The cell's extensions, whatever they were built from and whatever their bytes are."""
        own = ("extension", self.cell.target.name, self._torch)
        records = (it for it in self._records() if (it.role, it.target, it.torch) == own)
        return [record for record in records if self.cell.installs(record.file)]

    def current(self) -> Iterator[Record]:
        """The files that were made from these inputs, and have not changed since."""
        for record in self._records():
            if not self.why_stale(record) and record.describes(self.workspace.dist / record.file):
                yield record.with_test_runs(self.workspace)

    def up_to_date(self, reuse: Reuse) -> dict[Path, Record]:
        """The cell's extension and then any parent, or nothing if they have to be made."""
        if reuse is Reuse.NOBODYS:
            return {}
        wheels = [record for record in self.current() if record.role != "sdist"]
        wheels.sort(key=lambda record: build_number_of(record.file))  # the last is what users get
        tagged = (record for record in wheels if self.build_tag in {"", build_tag_of(record.file)})
        found = {record.role: record for record in tagged if self.cell.installs(record.file)}
        roles: list[Role] = ["extension", "parent"] if self.cell.parent else ["extension"]
        if not found.keys() >= set(roles):
            return {}
        # A part is taken from any machine: CI compiles each in a job of its own.
        only_from_here = reuse is Reuse.THIS_MACHINES and not self.cell.is_part
        if only_from_here and not self._has_all_from_here(found["extension"]):
            return {}
        return {self.workspace.dist / found[role].file: found[role] for role in roles}

    def _has_all_from_here(self, record: Record) -> bool:
        """Whether it was made here since the last `clean`, and no more could be checked now."""
        memo, gaps = Memo.load(self.workspace, record), outcomes.still_open(record.checks)
        work = self.workspace.work(self.cell.id).parent
        is_cleaned = not any(work.glob(f"{self.cell.id_for('cp*')}/"))
        if not memo or is_cleaned or memo.had_gpu != self.cell.accelerator.is_present():
            return False
        return not any(gap.transient and not gap.machine for gap in gaps)

    def _records(self) -> Iterator[Record]:
        for path in sorted(self.workspace.dist.glob("*")):
            record = Record.load(self.workspace.record(path.name))
            if record and record.file == path.name:
                yield record

    def new_record(self, path: Path, role: Role, distribution: str, version: str) -> Record:
        return Record(
            file=path.name,
            sha256=storage.sha256_of(path),
            size=path.stat().st_size,
            role=role,
            distribution=distribution,
            version=version,
            target=self.cell.target.name,
            torch=self._torch,
            revision=self.snapshot.revision.commit,
            dirty=self.snapshot.revision.dirty,
            locked=bool(self.locks),
            inputs=self.fingerprint_of(role),
            unversioned=self.snapshot.unversioned,
            variables=hashed(self.snapshot.variables.settings),
        )

    def wheel_records(self, made: Mapping[WheelRole, FinalWheel]) -> dict[Path, Record]:
        parent = made["parent"].wheel.requires if "parent" in made else None
        return {it.wheel.path: self._wheel_record(it, role, parent) for role, it in made.items()}

    def _wheel_record(
        self, final: FinalWheel, role: WheelRole, parent_requires: Sequence[str] | None
    ) -> Record:
        wheel = final.wheel
        return replace(
            self.new_record(wheel.path, role, wheel.name, wheel.version),
            required=required_of(self.cell, wheel.requires) if role == "extension" else [],
            changes=final.changes,
            compile_seconds=final.seconds,
            compile=final.usage,
            requires_torch=any(map(is_torch, wheel.requires)),
            bundle=[str(it.torch) for it in self.cell.parts],
            parent_requires=parent_requires if role == "extension" else None,
        )

    def deliver(
        self, files: Mapping[Path, Record], memo: Memo | None, *, matches_snapshot: bool
    ) -> list[Record]:
        """Save the records of files that passed, and move those into `dist/`.

        `matches_snapshot` says that the build was given the files as they were in the snapshot.
        """
        records = [replace(record, locked=bool(self.locks)) for record in files.values()]
        records = [record.with_test_runs(self.workspace) for record in records]
        now = Snapshot.take(self.workspace.root, self.cell)
        if now != self.snapshot or not matches_snapshot:
            changed = sorted(dict(now.states.items() ^ self.snapshot.states.items()))
            note = "files changed during the build, so the next build will make this wheel again"
            note += f" ({changed[0]}, for one)" if changed else ""
            records = [replace(record, inputs=None).adding(notes=[note]) for record in records]
        # Two platforms' builds both deliver the parent, whose record must be that of the last.
        with locks.locked(self.workspace.lock("dist")):
            for path, record in zip(files, records, strict=True):
                self._put(path, record, memo)
        return records

    def _put(self, path: Path, record: Record, memo: Memo | None) -> None:
        # The record goes first: without its file it is harmless, since it names the bytes.
        if memo:
            memo.save(self.workspace, record)
        record.save(self.workspace.record(record.file))
        if path.parent != self.workspace.dist:
            with storage.replacing(self.workspace.dist / path.name, published=True) as partial:
                shutil.move(path, partial, copy_function=shutil.copyfile)
            kept = self.workspace.debug_symbols(path.name)
            storage.remove(kept)
            symbols = debug_symbols_of(path)
            if symbols.is_dir():
                kept.parent.mkdir(exist_ok=True)
                shutil.move(symbols, kept)
        self._remove_superseded(record)

    def invalidate(self, cell_ids: list[str]) -> None:
        """After a failure, an earlier wheel from the same inputs no longer counts as up to date."""
        with contextlib.suppress(OSError):  # the failure may be a full disk
            for record in self._records():
                if record.inputs == self.fingerprint and not set(record.cells).isdisjoint(cell_ids):
                    replace(record, inputs=None).save(self.workspace.record(record.file))

    def _remove_superseded(self, new: Record) -> None:
        """A wheel of the same version under another tag, which pip might prefer to the new one."""
        # Nobody wants the part of an earlier version.
        stem = "-".join(new.file.split("-")[: 1 if self.cell.is_part else 2])
        for path in self.workspace.dist.glob(f"{stem}-*.whl"):
            old = None if path.name == new.file else record_of(self.workspace, path.name)
            if old and set(old.cells) <= set(new.cells):
                path.unlink()
