"""Install the final bytes beside the cell's torch alone, and exercise them as a user would."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torchwheel import storage
from torchwheel.diagnosis import diagnose
from torchwheel.errors import BuildError
from torchwheel.install.source import Source
from torchwheel.job import Job
from torchwheel.project import is_torch
from torchwheel.stages.smoke import old_system
from torchwheel.stages.smoke.layout import import_roots, own_libraries, submodules
from torchwheel.stages.smoke.trial import Trial
from torchwheel.toolchain import python
from torchwheel.wheels import Wheel


def smoke_test(job: Job, wheels: Sequence[Wheel], source: Source) -> None:
    """Import the wheel, load its libraries, then run the project's script and tests."""
    target = job.cell.target
    with tempfile.TemporaryDirectory(prefix="torchwheel-") as elsewhere:
        trial = _install(job, wheels, source, "smoke-env", Path(elsewhere))
        imported, has_gpu = _exercise(trial, on_old_system=target.toolchain == "managed")
        if target.test_command and imported:
            _run_tests(trial)
        elif target.test_command:
            job.checks.skipped.append("test-command (the package needs the GPU driver)")
    if target.variant.cuda and not has_gpu:
        job.checks.skipped.append("GPU execution (no GPU here)")
    elif target.variant.cuda and not (target.smoke or target.test_command):
        job.checks.skipped.append("GPU execution (there is no `smoke` or `test-command`)")


def smoke_test_on_floor(job: Job, wheel: Wheel, source: Source) -> None:
    """The same on the oldest torch that the wheel admits, without the project's test suite."""
    with tempfile.TemporaryDirectory(prefix="torchwheel-") as elsewhere:
        _exercise(_install(job, [wheel], source, "floor-env", Path(elsewhere)), on_old_system=False)


def _install(job: Job, wheels: Sequence[Wheel], source: Source, name: str, cwd: Path) -> Trial:
    venv, (extension, *parent) = python.venv(job, name, source), wheels
    # The requirement on torch is among these, so uv also proves that it admits this torch.
    declared = [text for wheel in wheels for text in wheel.requires]
    venv.sync(job.runtime_requirements(declared, source, extension.name))
    for wheel in wheels:
        venv.add_wheel(wheel.path)
    return Trial(
        job, extension, venv, cwd, [root for each in parent for root in import_roots(each)]
    )


def _exercise(trial: Trial, *, on_old_system: bool) -> tuple[bool, bool]:
    """Returns whether the package could be imported here, and whether there is a GPU.

    Most of each probe's time goes into importing torch, so they run side by side. They are judged
    in a fixed order, so that one fault always gives one message.
    """
    job, wheel, script = trial.job, trial.wheel, trial.job.cell.target.smoke
    with ThreadPoolExecutor() as pool:
        imports = {
            root: pool.submit(trial.probe, "imports", {"modules": _to_import(job, wheel, root)})
            for root in import_roots(wheel)
        }
        loads = pool.submit(trial.probe, "libraries", {"libraries": own_libraries(wheel)}, script)
        old = pool.submit(old_system.probe, trial) if on_old_system else None

    imported = [trial.judge_imports(root, probe.result().answer) for root, probe in imports.items()]
    loaded = loads.result()
    trial.judge_libraries(loaded.answer)
    for root in trial.parent_roots:
        _import_parent(trial, root, importable=all(imported))
    if script and all(imported):
        if not loaded.done.ok:
            raise diagnose(f"the smoke script {script.name} failed", loaded.script)
        job.checks.passed.append("smoke script")
    elif script:
        job.checks.skipped.append("smoke script (the package needs the GPU driver)")
    if old:
        old_system.judge(trial, old.result(), has_gpu=loaded.answer["gpu"])
    return all(imported), loaded.answer["gpu"]


def _to_import(job: Job, wheel: Wheel, root: str) -> list[str]:
    names = submodules(wheel, root)
    for skipped in job.cell.target.skip_imports:
        kept = [name for name in names if not f"{name}.".startswith(f"{skipped}.")]
        job.checks.skipped += [f"import {skipped} (skip-imports)"] * (kept != names)
        names = kept
    return [root, *names]


def _import_parent(trial: Trial, root: str, *, importable: bool) -> None:
    if not importable:
        trial.job.checks.skipped.append(f"import {root} (the extension needs the GPU driver)")
    elif (done := trial.run([trial.venv.python, "-c", f"import {root}"])).ok:
        trial.job.checks.passed.append(f"import {root}")
    else:
        raise diagnose(f"`import {root}` fails", done)


def _run_tests(trial: Trial) -> None:
    job, target = trial.job, trial.job.cell.target
    with job.stage("test"):
        requirements = [text for text in target.test_requires if not is_torch(text)]
        trial.venv.add(job.pin_companions(requirements, trial.venv.source))
        command = [word.replace("{project}", str(job.root)) for word in target.test_command]
        done = trial.run(command, TORCHWHEEL_ROLL_CALL=str(roll_call := trial.cwd / "pythons"))
        pythons = (storage.read_stamp(roll_call) or "").splitlines()
        if pythons and not any(map(trial.venv.path.samefile, pythons)):
            raise BuildError(
                f"test-command ran on the Python in {pythons[0]}, and not beside the cell's torch",
                fix=f"add the package that provides {command[0]} to `test-requires`",
            )
        if not done.ok:
            fix = "see the log; it runs outside the checkout, so start its paths with {project}"
            raise diagnose("test-command failed", done, fix=fix)
    job.checks.passed.append("test-command")
