"""A cell's files in `dist/`: which are up to date, and how new ones get there."""

import contextlib
import enum
import json
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from torchwheel.build import outcomes
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.records import Record, Role, record_of
from torchwheel.build.stages.repair import debug_symbols_of
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install.pylock import Lock
from torchwheel.plan import Cell
from torchwheel.system import storage
from torchwheel.wheel.built import build_tag_of


class Reuse(enum.Enum):
    """Whose wheels to keep, if their inputs are unchanged."""

    NOBODYS = enum.auto()
    THIS_MACHINES = enum.auto()
    ANY_MACHINES = enum.auto()


@dataclass(frozen=True)
class Dist:
    """`dist/` as it concerns one cell, whose checkout was as in `snapshot` when the work began."""

    workspace: storage.Workspace
    cell: Cell
    snapshot: Snapshot
    settings: IndexSettings
    lock: Lock | None
    build_tag: str = ""  # if empty, a wheel with any will do

    def current(self) -> Iterator[Record]:
        """The files that were made from these inputs, and have not changed since."""
        inputs = self.snapshot.fingerprint(self.cell)
        for path in sorted(self.workspace.dist.glob("*")):
            record = Record.load(self.workspace.record(path.name))
            if not record or record.inputs != inputs or (self.lock and not record.locked):
                continue
            # What this checkout lacks cannot be compared, and so does not count against a wheel.
            is_alike = self.snapshot.unversioned.items() <= record.unversioned.items()
            if is_alike and record.describes(path):
                yield record.with_test_runs(self.workspace)

    def up_to_date(self, reuse: Reuse) -> dict[Path, Record]:
        """The cell's extension and then any parent, or nothing if they have to be made."""
        if reuse is Reuse.NOBODYS:
            return {}
        wheels = (record for record in self.current() if record.role != "sdist")
        tagged = (record for record in wheels if self.build_tag in {"", build_tag_of(record.file)})
        found = {record.role: record for record in tagged if self.cell.installs(record.file)}
        roles: list[Role] = ["extension", "parent"] if self.cell.parent else ["extension"]
        if not found.keys() >= set(roles):
            return {}
        if reuse is Reuse.THIS_MACHINES:
            is_from_here = self.local_facts(found["extension"]).get("machine") == self._machine()
            gaps = outcomes.still_open(found["extension"].checks)
            if not is_from_here or any(gap.transient and not gap.machine for gap in gaps):
                return {}
        return {self.workspace.dist / found[role].file: found[role] for role in roles}

    def local_facts(self, record: Record) -> dict[str, str]:
        """What is this machine's own, and so stays out of the record, which travels."""
        return dict(json.loads(storage.read_stamp(self._memo(record)) or "{}"))

    def new_record(self, path: Path, role: Role, distribution: str, version: str) -> Record:
        return Record(
            file=path.name,
            sha256=storage.sha256_of(path),
            size=path.stat().st_size,
            role=role,
            distribution=distribution,
            version=version,
            target=self.cell.target.name,
            torch=str(self.cell.torch),
            revision=self.snapshot.revision.commit,
            dirty=self.snapshot.revision.dirty,
            locked=self.lock is not None,
            inputs=self.snapshot.fingerprint(self.cell),
            unversioned=self.snapshot.unversioned,
        )

    def deliver(self, files: Mapping[Path, Record], pip_arguments: str = "") -> list[Record]:
        """Save the records of files that passed, and move those into `dist/`."""
        records = [replace(record, locked=self.lock is not None) for record in files.values()]
        records = [record.with_test_runs(self.workspace) for record in records]
        if Snapshot.take(self.workspace.root, self.cell) != self.snapshot:
            note = "files changed during the build, so the next one will not skip it"
            records = [replace(record, inputs=None).adding((), (), [note]) for record in records]
        own = {"machine": self._machine(), "pip_arguments": pip_arguments}
        storage.write_atomically(self._memo(records[0]), json.dumps(own))
        for path, record in zip(files, records, strict=True):
            # The record goes first: without its file it is harmless, since it names the bytes.
            record.save(self.workspace.record(record.file))
            if path.parent != self.workspace.dist:
                with storage.replacing(self.workspace.dist / path.name, published=True) as partial:
                    shutil.move(path, partial, copy_function=shutil.copyfile)
                storage.remove(kept := self.workspace.debug_symbols(path.name))
                if (symbols := debug_symbols_of(path)).is_dir():
                    kept.parent.mkdir(exist_ok=True)
                    shutil.move(symbols, kept)
            self._remove_superseded(record)
        return records

    def invalidate(self, cell_ids: list[str]) -> None:
        """After a failure, an earlier wheel from the same inputs no longer counts as up to date."""
        with contextlib.suppress(OSError):  # the failure may be a full disk
            for record in replace(self, lock=None).current():
                if not set(record.cells).isdisjoint(cell_ids):
                    replace(record, inputs=None).save(self.workspace.record(record.file))

    def _remove_superseded(self, new: Record) -> None:
        """A wheel of the same version under another tag, which pip might prefer to the new one."""
        stem = "-".join(new.file.split("-")[:2])
        for path in self.workspace.dist.glob(f"{stem}-*.whl"):
            old = None if path.name == new.file else record_of(self.workspace, path.name)
            if old and set(old.cells) <= set(new.cells):
                path.unlink()

    def _machine(self) -> str:
        machine = self.snapshot.machine_fingerprint(self.cell, self.settings)
        return storage.digest(machine, self.lock)

    def _memo(self, record: Record) -> Path:
        return self.workspace.work("made-here") / storage.digest(record.sha256, record.inputs)
