"""The `old-cpu` check: import the wheel, and run its script, on an emulated old processor."""

import os
import signal
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from torchwheel.build.stages.smoke import imports
from torchwheel.build.stages.smoke.alternatives import Alternatives
from torchwheel.build.stages.smoke.installed import Installed, Probe
from torchwheel.build.stages.smoke.layout import is_skipped, needs_an_extra
from torchwheel.errors import BuildError
from torchwheel.plan import Cell, Check, CheckId
from torchwheel.toolchain.cross.system import OLDEST_PROCESSOR, PROCESSOR_VARIABLE
from torchwheel.toolchain.emulator import Emulator, NoEmulatorError
from torchwheel.wheel.alternatives import purpose_of

SUBJECT = "the oldest processor"

_LEAST_SECONDS = 300  # the emulator is over ten times slower than this machine
_DISPATCH = (
    "compile with flags such as {flags} only the kernels, in files that have no global "
    "objects, and call those once {question} or torch.backends.cpu allows; if the "
    "wheel is meant for newer processors only, raise an ImportError on others before loading it"
)
_WORDS = {
    "x86_64": {"newer": "AVX", "flags": "-mavx2 or -march", "question": "__builtin_cpu_supports"},
    "aarch64": {"newer": "Armv8.2", "flags": "-march or -mcpu", "question": "getauxval(AT_HWCAP)"},
}


def without_emulator(cell: Cell) -> Check | None:
    """The check's outcome, if this machine cannot make it."""
    try:
        if not cell.is_cross:
            Emulator.find(cell.platform)
    except NoEmulatorError as error:
        return CheckId.OLD_CPU.not_run(SUBJECT, "; ".join(filter(None, (error.problem, error.fix))))
    return None


def check(installed: Installed) -> Iterator[Check]:
    """For a wheel that has passed on this machine's own processor."""
    cell = installed.cell
    if gap := without_emulator(cell):
        yield gap
        return
    emulator, roots = None if cell.is_cross else Emulator.find(cell.platform), installed.roots
    processor = emulator.processor if emulator else OLDEST_PROCESSOR
    target = replace(cell.target, timeout=max(cell.target.timeout or 0, _LEAST_SECONDS))
    variables = {**cell.accelerator.hiding_variables, "TORCHWHEEL_OLD_CPU": processor}
    variables[PROCESSOR_VARIABLE] = processor  # for a Python that is emulated anyway
    emulated = replace(installed, cell=replace(cell, target=target), variables=variables)
    submodules = [name for root in roots for name in imports.to_import(installed, root)]
    modules = [*installed.roots_and_torch, *submodules]
    with tempfile.TemporaryDirectory(prefix="torchwheel-") as folder:
        before = emulator.command(Path(folder)) if emulator else []
        probe = emulated.probe(modules, [*before, installed.venv.python])
    with CheckId.OLD_CPU.judging():
        yield from _judge(emulated, probe, f"{SUBJECT}, {processor}")


def _judge(installed: Installed, probe: Probe, subject: str) -> Iterator[Check]:
    """Only an illegal instruction in the wheel's own code is a failure here."""
    trap = _trap(installed, probe) or (probe.on_stub and _trap(installed, probe.on_stub))
    if not probe.written or not (probe.done.ok or probe.ran_script):
        if trap:
            yield CheckId.OLD_CPU.left_out(SUBJECT, trap)
        else:
            how = "took too long" if probe.hang else f"ended with status {probe.done.returncode}"
            yield CheckId.OLD_CPU.not_run(SUBJECT, f"the emulated Python {how}; see the log")
        return
    seen, roots = probe.furthest, installed.roots_and_torch
    for attempt in (it for it in seen["imports"] if it["error"] and it["name"] in roots):
        if not needs_an_extra(installed.wheel, attempt["name"], attempt["missing"]):
            reason = f"`import {attempt['name']}` raises {attempt['error'].splitlines()[-1]}"
            yield CheckId.OLD_CPU.left_out(SUBJECT, reason)
            return
    _judge_libraries(installed, probe)
    if probe.ran_script and not probe.done.ok:
        reason = trap or ("it takes too long" if probe.hang else "it fails there; see the log")
        yield CheckId.OLD_CPU.left_out(f"smoke script on {SUBJECT}", reason)
    yield CheckId.OLD_CPU.passed(subject + probe.caveat)


def _judge_libraries(installed: Installed, probe: Probe) -> None:
    """The import has not loaded these, and a later call may look at the processor first."""
    loads, alternatives = probe.furthest["libraries"], Alternatives.of(installed.wheel)
    usable = imports.usable(installed, loads)
    for load in (load for load in loads if load["signal"] == signal.SIGILL):
        if not alternatives.excuse(installed, load, usable):
            installed.venv.uv.runner.log.note(
                f"{load['name']} ends the process on {SUBJECT}, with an illegal instruction; the "
                "import leaves it out there, and whatever loads it later has to as well"
            )


def _trap(installed: Installed, probe: Probe) -> str | None:
    """Raises if the process met an illegal instruction that users would. Else says why not."""
    if not (files := probe.events("trap")):
        return None
    file, step = files[-1], (probe.steps or ["start-up"])[-1]
    own = (it for it in installed.wheel.libraries if os.path.realpath(installed.file(it)) == file)
    if not (library := next(own, None)):
        return f"{Path(file).name or 'code'}, which is not the wheel's, needs a newer processor"
    if is_skipped(library, installed.cell.target.skip_imports):
        return f"{library} needs a newer processor, and `skip-imports` lists it"
    module = probe.events("import")[-1]
    is_by_choice = probe.written or module in installed.roots_and_torch
    if not is_by_choice and _is_for_one_processor(installed, library):
        return f"{module} loads {library}, which is for a newer processor"
    words = _WORDS[installed.cell.platform.machine]
    raise BuildError(
        f"`{step}` ends the process on {SUBJECT} that torch runs on, "
        f"{installed.variables['TORCHWHEEL_OLD_CPU']}",
        cause=f"{library} runs an instruction of newer processors, such as {words['newer']}",
        fix=f"{_DISPATCH.format(**words)}, or list {library} in `skip-imports`",
    )


def _is_for_one_processor(installed: Installed, library: PurePosixPath) -> bool:
    """By its name, or because the import takes it on this processor and left it out on that."""
    if purpose_of(library).machine or Alternatives.of(installed.wheel).to(str(library)):
        return True
    return any(str(library) in installed.imports([it]).loaded for it in installed.roots)
