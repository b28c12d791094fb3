"""`torchwheel test`: check, on this machine, wheels that any machine may have built."""

import platform
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from torchwheel.build import outcomes
from torchwheel.build.dist import Dist, Reuse
from torchwheel.build.matrix import Matrix
from torchwheel.build.records import Record
from torchwheel.build.result import Result
from torchwheel.build.stages.smoke import old_cpu
from torchwheel.errors import BuildError, TorchwheelError, UsageError
from torchwheel.plan import Cell, Check, CheckFailedError, CheckId, Outcome, checks_of
from torchwheel.system import storage
from torchwheel.system.process import CancelledError
from torchwheel.toolchain import cross
from torchwheel.wheel.built import Wheel

_THE_SAME_EVERYWHERE = {CheckId.AUDIT, CheckId.GLIBC, CheckId.OLD_CPU, CheckId.FLOOR}
_BRING_IT = (
    "copy dist/ and .torchwheel/records/ from the machine that built it, or run `torchwheel build`"
)


def test_wheels(matrix: Matrix, cells: Sequence[Cell], *, skip_absent: bool) -> list[Result]:
    """One cell after another, because they share the GPU."""
    results = []
    for cell in cells:
        with matrix.hold_folders(cell):
            dist = replace(matrix.dist(cell), settings=None)  # it needs no tools
            if skip_absent and not cross.can_run(cell):
                matrix.progress.say(cell.id, "not tested: this machine cannot run it")
            elif not skip_absent or dist.named():
                results.append(_test(matrix, dist))
            else:
                matrix.progress.say(cell.id, "not tested: dist/ has no wheel for it")
        matrix.progress.finish(cell.id)
    if not results:
        raise UsageError("dist/ has no wheel with a build record, for any cell", fix=_BRING_IT)
    return results


def _test(matrix: Matrix, dist: Dist) -> Result:
    cell, workspace, started = dist.cell, matrix.workspace, time.monotonic()
    result = Result((cell,), cell)
    if not (files := dist.up_to_date(Reuse.ANY_MACHINES)):
        result.error = _no_wheel(dist)
        return result
    wanted, name = _wanted(cell, next(iter(files.values())).checks), f"{cell.id}-test"
    try:
        pipeline = matrix.pipeline(cell, dist.snapshot, name, result.notes)
        result.pip_arguments = pipeline.installer.source.pip_arguments
        result.add_checks(cell, pipeline.check([*map(Wheel.read, files)], wanted))
    except CancelledError:
        raise
    except Exception as error:  # noqa: BLE001 - the other cells go on, whatever it was
        result.fail(error, workspace.log(name), workspace.root)
    _store(workspace, result, files.values())
    result.seconds = time.monotonic() - started
    return result


def check_old_cpu(matrix: Matrix, built: Result) -> None:
    """For a release: make the check that a build leaves out, unless it has been made somewhere."""
    for oldest in built.cells[0].bundled:
        checks = [] if built.error else built.records[0].checks
        gaps = outcomes.awaited([it for it in checks if it.concerns(oldest)], CheckId.OLD_CPU)
        if gaps and not built.error:
            place = gaps[0].python, oldest.torch
            cell = next((it for it in built.cells if (it.python, it.torch) == place), oldest)
            _check_old_cpu(matrix, built, cell)


def _check_old_cpu(matrix: Matrix, built: Result, cell: Cell) -> None:
    result, name = Result((cell,), cell), f"{cell.id}-old-cpu"
    with matrix.hold_folders(cell):
        wheels = [Wheel.read(matrix.workspace.dist / record.file) for record in built.records]
        try:
            if gap := old_cpu.without_emulator(cell):
                result.add_checks(cell, [gap])
            else:
                pipeline = matrix.pipeline(cell, matrix.dist(cell).snapshot, name, result.notes)
                result.add_checks(cell, pipeline.check_old_cpu(wheels))
        except CheckFailedError as error:
            result.fail(error, matrix.workspace.log(name), matrix.workspace.root)
        except TorchwheelError as error:  # no torch, say. The wheel has passed all else.
            gap = CheckId.OLD_CPU.not_run(old_cpu.SUBJECT, error.problem, transient=True)
            result.add_checks(cell, [gap])
        _store(matrix.workspace, result, built.records)
    matrix.progress.finish(cell.id)
    built.records, built.error, built.log = result.records, result.error, result.log
    built.checks = [*result.records[0].checks]


def _wanted(cell: Cell, done: Sequence[Check]) -> list[CheckId]:
    def has_passed(check_id: CheckId) -> bool:
        is_per_python = check_id is CheckId.GLIBC
        own = [it for it in done if it.id == check_id and it.concerns(cell)]
        own = [it for it in own if it.python == cell.python or not is_per_python]
        has_failed = any(it.outcome == Outcome.FAILED for it in own)
        return not has_failed and not outcomes.awaited(own, check_id)

    every = checks_of(cell, with_shared=True)
    return [each for each in every if each not in _THE_SAME_EVERYWHERE or not has_passed(each)]


def _store(workspace: storage.Workspace, result: Result, records: Iterable[Record]) -> None:
    """The copy outlives a record that is overwritten with another machine's."""
    here, now = _this_place(workspace), datetime.now(UTC).isoformat(timespec="microseconds")
    result.checks = [replace(check, machine=here, time=now) for check in result.checks]
    extension, *parent = records
    result.records = [
        record.adding(checks=result.checks, notes=result.notes).with_test_runs(workspace)
        for record in (extension.with_operators(result.operators), *parent)
    ]
    for record in result.records if result.checks else ():
        record.save(workspace.test_runs(record.sha256) / f"{here}.json")
        record.save(workspace.record(record.file))


def _this_place(workspace: storage.Workspace) -> str:
    """Names the checkout and its machine, and gives away neither."""
    machine = storage.read_stamp(Path("/etc/machine-id"))
    return storage.digest(machine, platform.node(), workspace.root)[:8]


def _no_wheel(dist: Dist) -> BuildError:
    if not (records := dist.named()):
        return BuildError(
            f"dist/ has no wheel with a build record for {dist.cell.id}", fix=_BRING_IT
        )
    record = records[0]
    if not record.describes(dist.workspace.dist / record.file):
        return BuildError(
            f"{record.file} is not the file that its build record describes", fix=_BRING_IT
        )
    if not (cause := dist.why_stale(record)):
        return BuildError(
            f"dist/ lacks the parent package that goes with {record.file}", fix=_BRING_IT
        )
    return BuildError(
        f"{record.file} is stale, so this checkout's tests may not match it",
        cause=cause,
        fix="check out what it was built from, or run `torchwheel build`",
    )
