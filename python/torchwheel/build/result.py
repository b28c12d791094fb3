"""What became of the cells that share a wheel."""

import contextlib
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchwheel.build import outcomes
from torchwheel.build.records import Record
from torchwheel.errors import BuildError, TorchwheelError
from torchwheel.findings.diagnosis import explain_os_error
from torchwheel.plan import Artifact, Cell, Check, CheckFailedError, Operators
from torchwheel.system import Log
from torchwheel.toolchain.advice import advise

AFTER_A_FAILED_CHECK = (
    "fix the fault and build again; if the wheel is sound, run `torchwheel test` again where it "
    "failed, since a pass elsewhere does not erase a failure"
)


@dataclass
class Result:
    """It is filled in as the work goes on."""

    cells: tuple[Cell, ...]
    current: Cell  # the last that was worked on, and so the one that any error is in
    records: Sequence[Record] = ()  # of the files in `dist/`: the extension, then any parent
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    operators: dict[str, Operators] = field(default_factory=dict)  # that this run saw, by torch
    pip_arguments: str = ""  # those that fetch the wheel's torch
    up_to_date: bool = False
    awaited: Sequence[Cell] = ()  # of a bundle's part: the others that have yet to be compiled
    error: TorchwheelError | None = None
    log: Path | None = None
    seconds: float = 0

    def add_checks(self, cell: Cell, found: Iterable[Check | Operators]) -> None:
        """One at a time, so that what came before a failure is kept."""
        for each in found:
            if isinstance(each, Check):
                self.checks.append(each.on(cell))
            else:
                torch = str(cell.torch)
                self.operators[torch] = {**self.operators.get(torch, {}), **each}

    def fail(self, error: Exception, log: Path, root: Path) -> None:
        self.log, self.error = log, _explained(error, log)
        if isinstance(error, BuildError):
            with contextlib.suppress(OSError, TorchwheelError):  # the first explanation stands
                advise(error, self.current, root)
        if isinstance(error, CheckFailedError):
            self.checks.append(error.check.on(self.current))

    def mark_the_rest_not_run(self) -> None:
        for cell, wanted in Artifact(self.cells).pending_checks(done=()):
            own = (it for it in self.checks if it.python == cell.python and it.concerns(cell))
            reached = {check.id for check in own}
            left = (each for each in wanted if each not in reached)
            self.checks += [each.not_run("", "an earlier step failed").on(cell) for each in left]

    def adopt_recorded_failures(self) -> None:
        """A wheel that has failed a check on any machine is no success on this one."""
        if self.error or not (failed := outcomes.failures(self.records[0].checks)):
            return
        self.checks = [*self.records[0].checks]
        self.error = BuildError(
            f"{self.records[0].file} has failed a check in `torchwheel test`",
            evidence="\n".join(f"{it.id}: {it.reason} ({outcomes.where(it)})" for it in failed),
            fix=AFTER_A_FAILED_CHECK,
        )


def _explained(error: Exception, log: Path) -> TorchwheelError:
    """The traceback goes to the log, if there is room for it."""
    with contextlib.suppress(OSError):
        Log(log).write(str(error) if isinstance(error, TorchwheelError) else traceback.format_exc())
    if isinstance(error, TorchwheelError):
        return error
    if isinstance(error, OSError):
        return explain_os_error(error)
    return BuildError(f"torchwheel itself failed: {error!r}", fix="report it, with the log")
