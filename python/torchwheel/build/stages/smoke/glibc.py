"""The `glibc` check: run the wheel on the libraries of the oldest system that its tag admits."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchwheel.build.stages.smoke.alternatives import Alternatives
from torchwheel.build.stages.smoke.imports import lacking, usable
from torchwheel.build.stages.smoke.installed import Installed, Probe, lacks_driver
from torchwheel.build.stages.smoke.layout import needs_an_extra
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import explain
from torchwheel.install.bytecode import share_standard_library
from torchwheel.plan import Check, CheckId
from torchwheel.toolchain import old_system, pythons
from torchwheel.variants import Provider

_TOO_NEW = r"version `[^']+' not found \(required by (.+?\.so[.\d]*)\)"


def probe(installed: Installed) -> Probe | BuildError:
    """Returns the error if there is no old system to be had, which is no fault of a wheel."""
    cell, uv = installed.cell, installed.venv.uv
    try:
        system = old_system.OldSystem.install(cell.platform, uv)
        python = pythons.install(cell.python, cell.platform, uv)
    except BuildError as error:
        return error
    share_standard_library(installed.venv.bytecode, python, cell.python)
    env = {"TORCHWHEEL_GLIBC": cell.platform.glibc, "PYTHONNOUSERSITE": "1"}
    return installed.probe(installed.roots_and_torch, system.command(python, uv), env)


def judge(installed: Installed, result: Probe | BuildError, *, has_gpu: bool) -> Iterator[Check]:
    """For a wheel that has passed on this machine's own libraries."""
    cell, script = installed.cell, installed.cell.target.smoke
    glibc = f"glibc {cell.platform.glibc}"
    subject = f"{glibc} on Python {cell.python}"
    if isinstance(result, BuildError):
        yield CheckId.GLIBC.not_run(subject, f"{result.problem}: {result.cause}", transient=True)
        return
    try:
        seen = result.furthest
    except BuildError as error:
        error.problem = f"on {glibc}, {error.problem}"
        raise
    if obstacle := _newer_library(installed, seen, glibc) or _obstacle(installed, seen, glibc):
        yield CheckId.GLIBC.not_run(subject, obstacle)
        return
    if any(map(lacks_driver, result.answer["imports"])):
        if script:
            yield CheckId.GLIBC.left_out(f"smoke script on {glibc}", "that run has no GPU driver")
    elif not result.done.ok and script:
        # It may use a dependency that is too new, or what torch.compile makes with the host's gcc.
        obstacle = _too_new_elsewhere(installed, result.script.output)
        if has_gpu and not obstacle and _script_needs_gpu(installed):
            obstacle = "that run has no GPU"
        if not obstacle:
            fix = "see the log; a step that cannot run there can look for TORCHWHEEL_GLIBC"
            problem = f"the smoke script {script.name} failed on {glibc}"
            raise result.failure_of_script(problem, fix)
        yield CheckId.GLIBC.left_out(f"smoke script on {glibc}", obstacle)
    yield CheckId.GLIBC.passed(glibc + result.caveat)


def _script_needs_gpu(installed: Installed) -> bool:
    """The old loader finds no driver, which excuses only a script that fails without one here."""
    hidden = replace(installed, variables=installed.cell.accelerator.hiding_variables)
    return not hidden.probe().done.ok


def _newer_library(installed: Installed, seen: dict[str, Any], glibc: str) -> str | None:
    """A run that a new library slipped into would prove nothing."""
    if seen["libc"] != glibc:
        return f"the run had {seen['libc']}"
    old = old_system.packages(installed.cell.platform).folder.resolve()
    # The old system of a cross build has no libgcc. The audit holds the wheel to an old one.
    runtimes = ("libstdc++.so",) if installed.cell.is_cross else ("libstdc++.so", "libgcc_s.so")
    for path in map(Path, seen["mapped"]):
        if path.name.startswith(runtimes) and not path.is_relative_to(old):
            return f"another {path.name} was loaded in place of the old one"
    return None


def _too_new_elsewhere(installed: Installed, error: str) -> str | None:
    own = {installed.file(path).resolve() for path in installed.wheel.libraries}
    if (found := re.search(_TOO_NEW, error)) and Path(found[1]).resolve() not in own:
        return f"{Path(found[1]).name}, which is not the wheel's, is built for a newer system"
    return None


def _obstacle(installed: Installed, seen: dict[str, Any], glibc: str) -> str | None:
    """Raises if the wheel is at fault. Otherwise says what else kept it from loading."""
    obstacle, alternatives = None, Alternatives.of(installed.wheel)
    by_package = {load["name"] for load in seen["loads"] if not load["error"]}
    loadable = usable(installed, seen["libraries"]) | by_package
    libraries = [
        load
        for load in seen["libraries"]
        if not (load["name"] in by_package or alternatives.excuse(installed, load, loadable))
    ]
    for failed in (attempt for attempt in seen["imports"] + libraries if attempt["error"]):
        if needs_an_extra(installed.wheel, failed["name"], failed["missing"]):
            continue
        if absent := failed["absent_libraries"]:
            needed = "the GPU driver" if Provider.DRIVER.provides(absent[0]) else absent[0]
            obstacle = f"it needs {needed}, which that run lacks"
        elif wanted := lacking(installed, failed):
            obstacle = f"it needs {wanted}, which that run lacks"
        elif not (obstacle := _too_new_elsewhere(installed, failed["error"])):
            raise explain(
                f"{failed['name']} fails to load on {glibc}, which its tag promises",
                failed["error"],
                cause="a part of it was built for a newer system",
                fix='build every library in the wheel from source, or set toolchain = "host"',
            )
    return obstacle
