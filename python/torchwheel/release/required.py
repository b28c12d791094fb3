"""A release waits for the checks that its wheels require, and stops at any that failed."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace

from torchwheel.build import outcomes
from torchwheel.build.records import Record
from torchwheel.build.result import AFTER_A_FAILED_CHECK
from torchwheel.findings import Finding, Severity
from torchwheel.plan import Check, CheckId
from torchwheel.variants import PLATFORMS, TorchBuild

# For a check that is in no record: the key without which it cannot be made.
_TAKES = {
    CheckId.SMOKE.value: "set `smoke`",
    CheckId.TESTS.value: "set `test-command`",
    CheckId.GLIBC.value: 'set toolchain = "managed"',
}


def checks_are_in(records: Iterable[Record]) -> Iterator[Finding]:
    """A parent is checked with its extension, whose record says the same."""
    for record in (record for record in records if record.role == "extension"):
        for check in outcomes.failures(record.checks):
            on_torch = _on_torch(record, [check])
            message = f"`{check.id}` failed{on_torch}: {check.reason} ({outcomes.where(check)})"
            yield Finding("failed-check", record.file, message, AFTER_A_FAILED_CHECK)
        # The audit is always required, of a record that is new enough to list its checks.
        for check_id in dict.fromkeys(
            [*([CheckId.AUDIT] if record.checks else []), *record.required]
        ):
            if gaps := [*_awaited(record, check_id)]:
                yield _waiting(record, check_id, gaps)


def _awaited(record: Record, check_id: str) -> Iterator[Check]:
    """On each release of a bundle. One that follows PyPI may have a cpu build among others."""
    for build in record.builds:
        if check_id != CheckId.GPU or _has_gpu(build.torch):
            yield from (
                replace(gap, torch=build.torch) for gap in outcomes.awaited(build.checks, check_id)
            )


def _has_gpu(torch: str) -> bool:
    return TorchBuild.parse(torch).variant.accelerator.has_gpu


def _on_torch(record: Record, checks: Iterable[Check]) -> str:
    torches = ", ".join(dict.fromkeys(check.torch for check in checks))
    return f" on torch {torches}" if record.bundle else ""


def command_to_test(record: Record, checks: Iterable[Check]) -> str:
    """On the cells of those checks. Only the record is at hand: `publish` has no checkout."""
    places = {
        (TorchBuild.parse(it.torch if record.bundle else record.torch), it.python.replace(".", ""))
        for it in checks
    }
    names = (
        (f"{record.target}-torch{torch.release}", python and f"cp{python}", processor_of(record))
        for torch, python in sorted(places)
    )
    return shlex.join(["torchwheel", "test", *("-".join(filter(None, it)) for it in names)])


def processor_of(record: Record) -> str:
    """The one that the ids of its cells end in, if they do."""
    endings = {cell_id.rpartition("-")[2] for cell_id in record.cells}
    return next((it.machine for it in PLATFORMS if it.machine in endings), "")


def _waiting(record: Record, check_id: str, gaps: list[Check]) -> Finding:
    message = f"`require-checks` names `{check_id}`, which has not run"
    if check_id == CheckId.AUDIT:
        message = "it has not been audited"
    message += _on_torch(record, gaps)
    reasons = tuple(dict.fromkeys(f"{gap.subject}: {gap.reason}" for gap in gaps if gap.reason))
    if not reasons and check_id in _TAKES:
        fix = f"{_TAKES[check_id]}, or take `{check_id}` out of `require-checks`"
    elif check_id == CheckId.OLD_CPU and all(gap.optional for gap in gaps):
        fix = f"it can never run on this wheel; take `{check_id}` out of `require-checks`"
    else:
        machine = processor_of(record)
        a_machine = f"an {machine} machine" if machine else "a machine"
        needs_gpu = any(_has_gpu(it.torch) for it in gaps) and not any(it.transient for it in gaps)
        if needs_gpu and check_id not in {CheckId.FLOOR, CheckId.AUDIT, CheckId.OLD_CPU}:
            place = f"on {a_machine} with a GPU that `archs` covers"
        else:
            place = f"on {a_machine} that has what was lacking"
        fix = (
            f"{place}, with this commit, dist/ and .torchwheel/records/, run "
            f"`{command_to_test(record, gaps)}`; then bring its records back"
        )
    return Finding("required-check", record.file, message, fix, Severity.UNCHECKED, reasons)
