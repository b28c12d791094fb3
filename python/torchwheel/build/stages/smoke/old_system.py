"""Test the manylinux_2_28 tag by running the wheel on the libraries of a system that old."""

import re
from pathlib import Path
from typing import Any

from torchwheel.build.job import Job
from torchwheel.build.stages.smoke.layout import import_roots, needs_an_extra
from torchwheel.build.stages.smoke.probes import Ask, Probe, Started, start_probe
from torchwheel.build.stages.smoke.trial import Trial
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose, explain
from torchwheel.install.venv import Venv
from torchwheel.system import environ
from torchwheel.toolchain import gcc, python
from torchwheel.toolchain.conda import Packages
from torchwheel.variants.facts import Provider

_CHECK = f"glibc {gcc.GLIBC}"
_TOO_NEW = r"version `[^']+' not found \(required by (.+?\.so[.\d]*)\)"


def start(job: Job, venv: Venv) -> Started:
    """Raises if the old system cannot be put together."""
    compiler, interpreter, runtimes = install(job)
    _keep_bytecode(venv, interpreter.resolve().parents[1])
    folders = (compiler.sysroot / "lib64", runtimes / "lib", interpreter.parents[1] / "lib")
    # The interpreter's own RPATH leads to new runtimes. To the loader, its name is empty.
    loader: list[str | Path] = [compiler.loader, "--inhibit-cache", "--inhibit-rpath", ""]
    command = [*loader, "--library-path", environ.search_path(*folders), interpreter]
    env = {"TORCHWHEEL_GLIBC": gcc.GLIBC, "PYTHONNOUSERSITE": "1"}
    return start_probe(job, venv, "everything", command, **env)


def install(job: Job) -> tuple[gcc.Gcc, Path, Path]:
    """The compiler whose sysroot has the old glibc, a Python that runs on it, and old runtimes."""
    return gcc.install(job), python.install(job), Packages.pinned("old-system").install(job)


def probe(trial: Trial, waiting: Ask | None) -> Probe | BuildError:
    """Returns the error if there is no old system to be had, which is no fault of a wheel."""
    try:
        install(trial.job)
    except BuildError as error:
        return error
    return trial.probe(start, import_roots(trial.wheel), waiting)


def _keep_bytecode(venv: Venv, python_home: Path) -> None:
    """The venv's bytecode folder starts empty, and knows only its own Python's standard library."""
    kept = python_home / "bytecode"
    link = Path(venv.environ()["PYTHONPYCACHEPREFIX"], python_home.relative_to("/"), "lib")
    if not link.exists():
        kept.mkdir(exist_ok=True)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(kept)


def judge(trial: Trial, result: Probe | BuildError, *, has_gpu: bool) -> None:
    """For a wheel that has passed on this machine's own libraries."""
    checks, script = trial.job.checks, trial.job.cell.target.smoke
    check = f"{_CHECK} on Python {trial.job.cell.python}"
    if isinstance(result, BuildError):
        checks.skipped.append(f"{check} ({result.problem}: {result.cause})")
        checks.worth_retrying = True
        return
    try:
        seen = result.answer
    except BuildError as error:
        error.problem = f"on {_CHECK}, {error.problem}"
        raise
    if obstacle := _newer_library(seen) or _obstacle(trial, seen["attempts"]):
        checks.skipped.append(f"{check} ({obstacle})")
        return
    if not result.done.ok and script:
        # It may use a dependency that is too new, or what torch.compile makes with the host's gcc.
        obstacle = _too_new_elsewhere(trial, result.script.output)
        if not (obstacle or has_gpu):
            fix = "see the log; a step that cannot run there can look for TORCHWHEEL_GLIBC"
            problem = f"the smoke script {script.name} failed on {_CHECK}"
            raise diagnose(problem, result.script, fix=fix)
        checks.skipped.append(f"smoke script on {_CHECK} ({obstacle or 'it has no GPU there'})")
    checks.passed.append(_CHECK)


def _newer_library(seen: dict[str, Any]) -> str | None:
    """A run that a new library slipped into would prove nothing."""
    if seen["libc"] != _CHECK:
        return f"the run had {seen['libc']}"
    old = Packages.pinned("old-system").folder.resolve()
    for path in map(Path, seen["mapped"]):
        if path.name.startswith(("libstdc++.so", "libgcc_s.so")) and not path.is_relative_to(old):
            return f"another {path.name} was loaded in place of the old one"
    return None


def _too_new_elsewhere(trial: Trial, error: str) -> str | None:
    own = {(trial.venv.site_packages / library).resolve() for library in trial.wheel.libraries}
    if (found := re.search(_TOO_NEW, error)) and Path(found[1]).resolve() not in own:
        return f"{Path(found[1]).name}, which is not the wheel's, is built for a newer system"
    return None


def _obstacle(trial: Trial, attempts: list[dict[str, Any]]) -> str | None:
    """Raises if the wheel is at fault. Otherwise says what else kept it from loading."""
    obstacle = None
    for failed in (attempt for attempt in attempts if attempt["error"]):
        if needs_an_extra(trial.wheel, failed["name"], failed["missing"]):
            continue
        if absent := failed["absent_libraries"]:
            needed = "the GPU driver" if Provider.DRIVER.provides(absent[0]) else absent[0]
            obstacle = f"it needs {needed}, which that run lacks"
        elif not (obstacle := _too_new_elsewhere(trial, failed["error"])):
            raise explain(
                f"{failed['name']} fails to load on {_CHECK}, which its tag promises",
                failed["error"],
                cause="a part of it was built for a newer system",
                fix='build every library in the wheel from source, or set toolchain = "host"',
            )
    return obstacle
