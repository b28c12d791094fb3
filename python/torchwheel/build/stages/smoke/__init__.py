"""Install the final bytes beside the cell's torch alone, and exercise them as a user would."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from torchwheel.build.background import meanwhile
from torchwheel.build.job import Job
from torchwheel.build.stages.smoke import old_system, suite
from torchwheel.build.stages.smoke.layout import import_roots, submodules
from torchwheel.build.stages.smoke.probes import start_imports, start_libraries
from torchwheel.build.stages.smoke.standby import Standby, Waiting
from torchwheel.build.stages.smoke.trial import Trial
from torchwheel.findings.diagnosis import diagnose
from torchwheel.install.source import Source
from torchwheel.install.venv import Venv
from torchwheel.toolchain import python
from torchwheel.wheel.distribution import Wheel

__all__ = ["Standby", "smoke_test", "smoke_test_on_floor"]


def smoke_test(job: Job, wheels: Sequence[Wheel], source: Source, standby: Standby) -> None:
    """Import the wheel, load its libraries, then run the project's script and tests."""
    target, waiting = job.cell.target, standby.take(job, wheels)
    venv = python.venv(job, "smoke-env", source)
    if not waiting:
        _install_requirements(job, wheels, venv)
    trial = _install(job, wheels, venv)
    with meanwhile(job, lambda aside: suite.look_up_requirements(aside, venv)) as wait_for_index:
        is_managed = target.toolchain == "managed"
        imported, has_gpu = _exercise(trial, waiting or Waiting(), on_old_system=is_managed)
        if target.test_command and imported:
            with job.stage("test"):
                requirements, looked_up = wait_for_index()
                venv.add(requirements, looked_up=looked_up)
                suite.run(trial)
        elif target.test_command:
            job.checks.skipped.append("test-command (the package needs the GPU driver)")
    if target.variant.cuda and not has_gpu:
        job.checks.skipped.append("GPU execution (no GPU here)")
    elif target.variant.cuda and not (target.smoke or target.test_command):
        job.checks.skipped.append("GPU execution (there is no `smoke` or `test-command`)")


def smoke_test_on_floor(job: Job, wheel: Wheel, source: Source) -> None:
    """The same on the oldest torch that the wheel admits, without the project's test suite."""
    venv = python.venv(job, "floor-env", source)
    _install_requirements(job, [wheel], venv)
    _exercise(_install(job, [wheel], venv), Waiting(), on_old_system=False)


def _install_requirements(job: Job, wheels: Sequence[Wheel], venv: Venv) -> None:
    # The requirement on torch is among these, so uv also proves that it admits this torch.
    declared = [text for wheel in wheels for text in wheel.requires]
    venv.sync(job.runtime_requirements(declared, venv.source, wheels[0].name))


def _install(job: Job, wheels: Sequence[Wheel], venv: Venv) -> Trial:
    for wheel in wheels:
        venv.add_wheel(wheel.path)
    extension, *parent = wheels
    return Trial(job, extension, venv, [root for each in parent for root in import_roots(each)])


def _exercise(trial: Trial, waiting: Waiting, *, on_old_system: bool) -> tuple[bool, bool]:
    """Returns whether the package could be imported here, and whether there is a GPU.

    Most of each probe's time goes into importing torch, so they run side by side. They are judged
    in a fixed order, so that one fault always gives one message.
    """
    job, wheel, script = trial.job, trial.wheel, trial.job.cell.target.smoke
    with ThreadPoolExecutor() as pool:
        imports, spare = {}, waiting.imports
        for root in import_roots(wheel):
            modules = _to_import(job, wheel, root)
            imports[root], spare = pool.submit(trial.probe, start_imports, modules, spare), None
        loads = pool.submit(trial.probe, start_libraries, [], waiting.libraries)
        old = pool.submit(old_system.probe, trial, waiting.old_system) if on_old_system else None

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
