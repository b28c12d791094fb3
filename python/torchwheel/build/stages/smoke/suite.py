"""The project's own tests: `test-requires` and `test-command`."""

from contextlib import AbstractContextManager
from dataclasses import replace

from torchwheel.build.job import Job
from torchwheel.build.stages.smoke.trial import Trial
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.install.venv import Venv
from torchwheel.plan.project import is_torch
from torchwheel.system import storage
from torchwheel.system.process import Command

# What `opcheck` and `torch.compile` import. It is seconds of work the first time on a machine.
_SLOW_TO_COMPILE = ("_dynamo", "_functorch", "_inductor")


def look_up_requirements(job: Job, venv: Venv) -> tuple[list[str], bool]:
    """Returns them, and whether the index answered.

    They are not installed yet, since they could stand in for what the wheel fails to require.
    """
    target = job.cell.target
    declared = [text for text in target.test_requires if target.test_command and not is_torch(text)]
    requirements = job.pin_companions(declared, venv.source)
    return requirements, replace(venv, uv=job.uv).look_up(requirements)


def run(trial: Trial) -> None:
    job = trial.job
    command = [word.replace("{project}", str(job.root)) for word in job.cell.target.test_command]
    storage.remove(roll_call := job.folder / "pythons")
    with _compiling_bytecode(trial):
        done = trial.run(command, TORCHWHEEL_ROLL_CALL=str(roll_call))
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


def _compiling_bytecode(trial: Trial) -> AbstractContextManager[object]:
    """Get ahead of the tests' imports, on another core, for as long as they run."""
    venv = trial.venv
    folders = [venv.site_packages / "torch" / name for name in _SLOW_TO_COMPILE]
    command: Command = [venv.python, "-m", "compileall", "-qq", *folders]
    return trial.job.runner.start(command, env=venv.environ(), cwd=venv.path)
