"""Install the final bytes beside the cell's torch alone, and exercise them as a user would."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from torchwheel.build.stages.smoke import (
    entry_points,
    glibc,
    hangs,
    imports,
    old_cpu,
    operators,
    pythons,
)
from torchwheel.build.stages.smoke.installed import Installed, Probe
from torchwheel.build.stages.smoke.layout import import_roots, own_libraries, refuse_lost_package
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.install import Installer, Venv
from torchwheel.plan import (
    Check,
    CheckFailedError,
    CheckId,
    Operators,
    with_torch,
    without_torch,
)
from torchwheel.system import Runner, storage
from torchwheel.system.process import HungError
from torchwheel.variants import GpuArch
from torchwheel.wheel.built import Wheel


@dataclass(frozen=True)
class Observations:
    """The probes of one wheel. That of its libraries also ran the smoke script."""

    installed: Installed
    packages: Mapping[str, Probe]
    libraries: Probe
    old_glibc: Probe | BuildError | None
    gpu: GpuArch | None

    @property
    def obstacle(self) -> str | None:
        """Why nothing that imports the package can run here. The stub is no help to a test."""
        firsts = (probe.answer["imports"][0] for probe in self.packages.values())
        needed = next(filter(None, (imports.lacking(self.installed, it) for it in firsts)), None)
        return needed and f"the package needs {needed}"

    @property
    def has_code_for_gpu(self) -> bool:
        cell, gpu = self.installed.cell, self.gpu
        return gpu is not None and cell.accelerator.has_code_for(gpu, cell.target.archs)


def exercise(
    wheels: Sequence[Wheel], installer: Installer, venv: Venv, wanted: Collection[CheckId]
) -> Iterator[Check | Operators]:
    """The checks that run the wheel beside the cell's torch. Each names the GPU that was there."""
    log, gpu = venv.uv.runner.log, ""
    try:
        with log.stage("smoke"):
            seen = observe(install(wheels, installer, venv), on_old_glibc=CheckId.GLIBC in wanted)
            gpu = str(seen.gpu or "")
            checks = itertools.chain(judge(seen), pythons.unrun(installer.cell, wheels[0]))
            yield from (replace(check, gpu=gpu) for check in checks)
            listed = operators.listed(seen.installed, seen.libraries, seen.packages.values())
            if listed is not None:
                yield listed
        if CheckId.OLD_CPU in wanted:  # before the tests, whose requirements join the venv
            with log.stage("smoke on the oldest processor"):
                yield from old_cpu.check(seen.installed)
        if CheckId.TESTS in wanted:
            with log.stage("test"):
                yield replace(run_tests(seen, installer), gpu=gpu)
    except CheckFailedError as error:
        error.check = replace(error.check, gpu=gpu)
        if error.check.id in {CheckId.SMOKE, CheckId.TESTS} and seen.has_code_for_gpu:
            yield replace(error.check, id=CheckId.GPU)
        raise
    if CheckId.GPU in wanted:
        yield replace(judge_gpu(seen), gpu=gpu)


def preparing(installer: Installer, path: Path) -> AbstractContextManager[Callable[[], None]]:
    """Make the venv during the compile, going by the pyproject. `install` then corrects it."""
    cell = installer.cell

    def prepare(runner: Runner) -> None:
        if cell.project.name and "dependencies" not in cell.project.dynamic and not cell.parent:
            aside = replace(installer, uv=replace(installer.uv, runner=runner))
            declared = [*cell.project.dependencies, *cell.target.add_dependencies]
            foretold = with_torch(declared, cell.torch_requirement)
            with suppress(BuildError):
                aside.venv(path, "smoke").sync(aside.at_run_time(foretold))

    return installer.uv.runner.meanwhile(prepare)


def install(wheels: Sequence[Wheel], installer: Installer, venv: Venv) -> Installed:
    # The requirement on torch is among these, so uv also proves that it admits this torch.
    declared = [text for wheel in wheels for text in wheel.requires]
    venv.sync(installer.at_run_time(declared, wheels[0].name))
    for wheel in wheels:
        venv.add_wheel(wheel.path)
    wheels = [wheel.for_torch(installer.cell.torch) for wheel in wheels]
    with CheckId.IMPORT.judging():
        for wheel in wheels:
            import_roots(wheel)
        refuse_lost_package(wheels[0], installer.cell.project)
    parent = wheels[1] if len(wheels) > 1 else None
    return Installed(installer.cell, wheels[0], venv, parent, installer.lock)


def observe(installed: Installed, *, on_old_glibc: bool = False) -> Observations:
    """Most of each probe's time goes into importing torch, so they run side by side."""
    cell, wheel = installed.cell, installed.wheel
    with ThreadPoolExecutor() as pool:
        packages = {}
        for root in installed.roots:
            modules = [root, *imports.to_import(installed, root)]
            targets = entry_points.targets_under(installed, wheel, root)
            packages[root] = pool.submit(installed.imports, modules, targets)
        libraries = pool.submit(installed.probe)
        old = glibc.probe(installed) if on_old_glibc else None
    reported = (libraries.result().written or {}).get("gpu")
    gpu = cell.accelerator.gpu_of(reported) if reported else None
    probes = {root: probe.result() for root, probe in packages.items()}
    seen = Observations(installed, probes, libraries.result(), old, gpu)
    if gpu and not seen.has_code_for_gpu and not installed.variables:
        # Its kernels would fail there, through no fault of the wheel's.
        hidden = replace(installed, variables=cell.accelerator.hiding_variables)
        return replace(observe(hidden, on_old_glibc=on_old_glibc), gpu=gpu)
    return seen


def judge(seen: Observations) -> Iterator[Check]:
    """In a fixed order, so that one fault always gives one message."""
    installed, script = seen.installed, seen.installed.cell.target.smoke
    yield from imports.skipped(installed)
    with CheckId.IMPORT.judging():
        yield from _judge_imports(seen)
    if script and seen.obstacle:
        yield CheckId.SMOKE.not_run("smoke script", seen.obstacle)
    elif script:
        with CheckId.SMOKE.judging():
            if not seen.libraries.done.ok:
                raise seen.libraries.failure_of_script(f"the smoke script {script.name} failed")
        yield CheckId.SMOKE.passed("smoke script")
    if seen.old_glibc:
        with CheckId.GLIBC.judging():
            yield from glibc.judge(installed, seen.old_glibc, has_gpu=seen.gpu is not None)


def _judge_imports(seen: Observations) -> Iterator[Check]:
    """First the two faults whose signs mislead: a crash, and a cycle that no module has."""
    installed, packages = seen.installed, [*seen.packages.values()]
    operators.refuse_clashes(installed, seen.libraries, packages)
    entry_points.blame_backends(installed, [("torch", seen.libraries), *seen.packages.items()])
    for root, probe in seen.packages.items():
        yield from imports.judge_package(installed, root, probe)
    loads = (load for probe in packages for load in probe.furthest["loads"])
    by_package = {load["name"] for load in loads if not load["error"]}
    yield from imports.judge_libraries(installed, seen.libraries, by_package)
    if not import_roots(installed.wheel):
        installed.venv.uv.runner.log.note(
            "it has no module to import; after `import torch`, load "
            f"{own_libraries(installed.wheel)[0]} from site-packages with torch.ops.load_library"
        )
    yield from entry_points.judge(installed, installed.wheel, packages)
    if parent := installed.parent:
        probes = {
            root: installed.imports([root], entry_points.targets_under(installed, parent, root))
            for root in import_roots(parent)
        }
        entry_points.blame_backends(installed, probes.items())
        yield from (imports.judge_parent(installed, *each) for each in probes.items())
        yield from entry_points.judge(installed, parent, [*probes.values()])


def judge_gpu(seen: Observations) -> Check:
    """For a wheel whose smoke script and tests have not failed."""
    target, subject = seen.installed.cell.target, "GPU execution"
    if not seen.gpu:
        return CheckId.GPU.not_run(subject, "no GPU here")
    if not (target.smoke or target.test_command):
        return CheckId.GPU.not_run(subject, "there is no `smoke` or `test-command`")
    if not seen.has_code_for_gpu:
        return CheckId.GPU.not_run(subject, f"`archs` has no code for this GPU, {seen.gpu}")
    if seen.obstacle:
        return CheckId.GPU.not_run(subject, seen.obstacle)
    return CheckId.GPU.passed(subject)


def run_tests(seen: Observations, installer: Installer) -> Check:
    """Their requirements come only now: they could stand in for what the wheel fails to require."""
    installed = seen.installed
    target, venv = installed.cell.target, installed.venv
    command = target.test_command
    if seen.obstacle:
        return CheckId.TESTS.not_run("test-command", seen.obstacle)
    venv.add(installer.with_companions(without_torch(target.test_requires)))
    prefixes = venv.path / "prefixes"  # each Python that the command starts notes its own here
    storage.remove(prefixes)
    with CheckId.TESTS.judging(), venv.uv.runner.meanwhile(venv.compile_torch):
        try:
            done = installed.run(command, TORCHWHEEL_PREFIXES=str(prefixes))
        except HungError as hung:
            raise hangs.explain("test-command", installed.cell, hung) from None
        pythons = (storage.read_stamp(prefixes) or "").splitlines()
        if pythons and not any(map(venv.path.samefile, pythons)):
            raise BuildError(
                f"test-command ran on the Python in {pythons[0]}, and not beside the cell's torch",
                fix=f"add the package that provides {command[0]} to `test-requires`",
            )
        if not done.ok:
            fix = "see the log; it runs outside the checkout, so start its paths with {project}"
            raise diagnose("test-command failed", done, fix=fix)
    return CheckId.TESTS.passed("test-command")
