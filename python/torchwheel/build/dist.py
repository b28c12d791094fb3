"""Which wheels in `dist/` are still good for a cell, and the books on those that arrive."""

import contextlib
import enum
import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.job import Checks
from torchwheel.build.records import Record, Role, delivered
from torchwheel.build.stages.deliver import deliver
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install.pylock import Lock
from torchwheel.plan.cells import Cell
from torchwheel.system import storage
from torchwheel.wheel.distribution import Wheel, installs_on

_ROLES: tuple[Role, ...] = ("extension", "parent")


class Reuse(enum.Enum):
    """Whose wheels to keep, if their inputs are unchanged."""

    NOBODYS = enum.auto()
    THIS_MACHINES = enum.auto()
    ANY_MACHINES = enum.auto()


@dataclass(frozen=True)
class Delivery:
    """A cell's wheels: the extension, then any parent. `pip_arguments` fetch their torch."""

    records: tuple[Record, ...]
    pip_arguments: str


@dataclass(frozen=True)
class Ledger:
    """The books for the cells of one group, which `cell` stands for."""

    workspace: storage.Workspace
    cell: Cell
    snapshot: Snapshot
    settings: IndexSettings
    lock: Lock | None

    def fresh(self, reuse: Reuse) -> Delivery | None:
        if reuse is Reuse.NOBODYS:
            return None
        found = {
            record.role: record
            for record in delivered(self.workspace, self.snapshot.fingerprint(self.cell))
            if record.role in _ROLES and installs_on(record.file, self.cell.python)
        }
        roles = _ROLES if self.cell.parent else _ROLES[:1]
        if not all(role in found and (found[role].locked or not self.lock) for role in roles):
            return None
        machine, pip_arguments = json.loads(
            storage.read_stamp(self._memo(found["extension"])) or '["", ""]'
        )
        if reuse is Reuse.THIS_MACHINES and machine != self._machine:
            return None
        return Delivery(tuple(found[role] for role in roles), pip_arguments)

    def reopen(self, delivery: Delivery) -> tuple[list[Wheel], Checks, list[str]]:
        """The wheels, what is known of them, and the cells that they were checked on."""
        first = delivery.records[0]
        wheels = [Wheel.read(self.workspace.dist / record.file) for record in delivery.records]
        return (
            wheels,
            Checks([*first.checked], [*first.not_checked], [*first.notes]),
            [*first.cells],
        )

    def enter(
        self, wheels: Sequence[Wheel], cell_ids: list[str], checks: Checks, pip_arguments: str
    ) -> Delivery:
        """Record the wheels, and put them in `dist/`."""
        before, now = self.snapshot, Snapshot.take(self.workspace.root, self.cell)
        inputs = before.fingerprint(self.cell) if now == before else None
        if inputs is None:
            checks.notes.append("files changed during the build, so the next one will not skip it")
        records = tuple(
            Record(
                file=wheel.path.name,
                sha256=storage.sha256_of(wheel.path),
                size=wheel.path.stat().st_size,
                role=role,
                distribution=wheel.name,
                version=wheel.version,
                target=self.cell.target.name,
                torch=str(self.cell.torch),
                revision=before.revision.commit,
                dirty=before.revision.dirty,
                locked=self.lock is not None,
                inputs=inputs,
                cells=cell_ids,
                checked=list(dict.fromkeys(checks.passed)),
                not_checked=list(dict.fromkeys(checks.skipped)),
                notes=list(dict.fromkeys(checks.notes)),
            )
            for role, wheel in zip(_ROLES, wheels, strict=False)
        )
        machine = "" if checks.worth_retrying else self._machine
        storage.write_atomically(self._memo(records[0]), json.dumps([machine, pip_arguments]))
        for wheel, record in zip(wheels, records, strict=True):
            deliver(wheel.path, record, self.workspace)
            self._remove_superseded(record)
        return Delivery(records, pip_arguments)

    def doubt(self, cell_ids: list[str]) -> None:
        """After a failure, an earlier wheel from the same inputs no longer counts as fresh."""
        with contextlib.suppress(OSError):  # the failure may be a full disk
            for record in delivered(self.workspace, self.snapshot.fingerprint(self.cell)):
                if not set(record.cells).isdisjoint(cell_ids):
                    replace(record, inputs=None).save(self.workspace.record(record.file))

    def _remove_superseded(self, new: Record) -> None:
        """The same version under another tag, which pip might prefer to the new one."""
        stem = "-".join(new.file.split("-")[:2])
        for path in self.workspace.dist.glob(f"{stem}-*.whl"):
            old = Record.load(self.workspace.record(path.name))
            if old and old != new and set(old.cells) <= set(new.cells) and old.describes(path):
                path.unlink()

    @functools.cached_property
    def _machine(self) -> str:
        return storage.digest(
            self.snapshot.machine_fingerprint(self.cell, self.settings), self.lock
        )

    def _memo(self, record: Record) -> Path:
        """What is this machine's own stays out of the record, which travels."""
        return (
            self.workspace.folder
            / "work"
            / "made-here"
            / storage.digest(record.sha256, record.inputs)
        )
