"""The `floor` check: a stable-ABI wheel on the oldest torch that it admits."""

from dataclasses import replace
from pathlib import Path

from torchwheel.build.stages.smoke import install, judge, observe
from torchwheel.errors import BuildError
from torchwheel.indexes.sources import SourceKind, UnavailableError
from torchwheel.install import Installer, find_floor
from torchwheel.plan import Check, CheckId, Outcome
from torchwheel.variants import TorchBuild
from torchwheel.wheel.built import Wheel

_SUBJECT = "the oldest supported torch"


def on_floor(
    wheel: Wheel, floor: TorchBuild, own: Installer, folder: Path, *, has_gpu: bool
) -> list[Check]:
    """The imports and the smoke script again. `has_gpu` says that the cell's own torch saw one."""
    cell, runner = own.cell, own.uv.runner
    try:
        source = find_floor(cell, floor, own.source, own.uv)
    except BuildError as error:  # no fault of the wheel's
        runner.log.write(error.describe())
        is_certain = isinstance(error, UnavailableError) and error.certain
        reason = error.problem
        if is_certain and own.source.kind is SourceKind.WHEELHOUSE and own.uv.settings.torch_index:
            reason = f"torch {floor} is not in the wheelhouse"  # so the torch index was not asked
        return [CheckId.FLOOR.not_run(_SUBJECT, reason, transient=not is_certain)]
    if cell.parent:  # it may not admit the floor, and the smoke script may import it
        cell = replace(cell, target=replace(cell.target, smoke=None))
    installer, torch = replace(own, cell=cell, source=source, lock=None), str(source.torch)
    installed = install([wheel], installer, installer.venv(folder / "floor-env", "floor"))
    if not has_gpu:  # a floor of an older CUDA can use a driver that is too old for the wheel
        installed = replace(installed, variables=cell.accelerator.hiding_variables)
    with CheckId.FLOOR.judging(torch):
        parts = list(judge(observe(installed)))
    undone = [part for part in parts if part.outcome == Outcome.NOT_RUN]
    checks = [
        replace(it, id=CheckId.FLOOR, subject=f"on torch {torch}: {it.subject}") for it in undone
    ]
    if len(undone) < len(parts):
        checks.append(CheckId.FLOOR.passed(f"{_SUBJECT}, {torch}"))
    return [replace(check, torch=torch) for check in checks]
