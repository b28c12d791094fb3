"""Install the final bytes beside the cell's torch alone, and exercise them as a user would."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from torchwheel.build.stages.smoke import glibc, imports
from torchwheel.build.stages.smoke.installed import Installed, Probe
from torchwheel.build.stages.smoke.layout import import_roots, is_inside, submodules
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.indexes.sources import UnavailableError
from torchwheel.install import Installer, Venv, find_floor
from torchwheel.plan import Cell, Check, CheckId, Outcome, with_torch, without_torch
from torchwheel.system import Runner, storage
from torchwheel.variants import Arch, TorchBuild
from torchwheel.wheel.built import Wheel

_NO_DRIVER = "the package needs the GPU driver"


@dataclass(frozen=True)
class Seen:
    """The probes of one wheel. That of its libraries also ran the smoke script."""

    packages: Mapping[str, Probe]
    libraries: Probe
    old_glibc: Probe | BuildError | None

    def is_importable(self, cell: Cell) -> bool:
        firsts = (probe.answer["imports"][0] for probe in self.packages.values())
        return not any(imports.needs_driver(cell, attempt) for attempt in firsts)


def preparing(installer: Installer, path: Path) -> AbstractContextManager[Callable[[], None]]:
    """Make the venv meanwhile, as the pyproject foretells it. `install` has the last word."""
    cell = installer.cell

    def prepare(runner: Runner) -> None:
        if cell.project.name and "dependencies" not in cell.project.dynamic and not cell.parent:
            aside = replace(installer, uv=replace(installer.uv, runner=runner))
            foretold = with_torch(cell.project.dependencies, cell.torch_requirement)
            with suppress(BuildError):
                aside.venv(path, "smoke").sync(aside.at_run_time(foretold))

    return installer.uv.runner.meanwhile(prepare)


def install(wheels: Sequence[Wheel], installer: Installer, venv: Venv) -> Installed:
    # The requirement on torch is among these, so uv also proves that it admits this torch.
    declared = [text for wheel in wheels for text in wheel.requires]
    venv.sync(installer.at_run_time(declared, wheels[0].name))
    for wheel in wheels:
        venv.add_wheel(wheel.path)
    with CheckId.IMPORT.judging():
        _, *of_parent = map(import_roots, wheels)
    return Installed(installer.cell, wheels[0], venv, of_parent[0] if of_parent else ())


def observe(installed: Installed, *, on_old_glibc: bool = False) -> Seen:
    """Most of each probe's time goes into importing torch, so they run side by side."""
    wheel, skipped = installed.wheel, installed.cell.target.skip_imports
    with ThreadPoolExecutor() as pool:
        packages = {}
        for root in import_roots(wheel):
            modules = [name for name in submodules(wheel, root) if not is_inside(name, skipped)]
            packages[root] = pool.submit(installed.probe, [root, *modules], only_import=True)
        libraries = pool.submit(installed.probe, ["torch"])
        old = glibc.probe(installed) if on_old_glibc else None
    return Seen({root: probe.result() for root, probe in packages.items()}, libraries.result(), old)


def judge(installed: Installed, seen: Seen) -> Iterator[Check]:
    """In a fixed order, so that one fault always gives one message."""
    cell, script = installed.cell, installed.cell.target.smoke
    modules = [name for root in seen.packages for name in submodules(installed.wheel, root)]
    for skipped in cell.target.skip_imports:
        if any(is_inside(name, [skipped]) for name in modules):
            yield CheckId.IMPORT.not_run(f"import {skipped}", "skip-imports")
    with CheckId.IMPORT.judging():
        for root, probe in seen.packages.items():
            yield from imports.judge_package(installed, root, probe.answer)
        yield from imports.judge_libraries(installed, seen.libraries.answer)
        for root in installed.parent_roots:
            yield imports.import_parent(installed, root, importable=seen.is_importable(cell))
    if script and not seen.is_importable(cell):
        yield CheckId.SMOKE.not_run("smoke script", _NO_DRIVER)
    elif script:
        with CheckId.SMOKE.judging():
            if not seen.libraries.done.ok:
                raise diagnose(f"the smoke script {script.name} failed", seen.libraries.script)
        yield CheckId.SMOKE.passed("smoke script")
    if seen.old_glibc:
        with CheckId.GLIBC.judging():
            has_gpu = bool(seen.libraries.answer["gpu"])
            yield from glibc.judge(installed, seen.old_glibc, has_gpu=has_gpu)


def judge_gpu(cell: Cell, seen: Seen) -> Check:
    """For a wheel whose smoke script and tests have passed."""
    if not (capability := seen.libraries.answer["gpu"]):
        return CheckId.GPU.not_run("GPU execution", "no GPU here")
    gpu, check = Arch(*capability), CheckId.GPU.passed("GPU execution")
    if not (cell.target.smoke or cell.target.test_command):
        check = CheckId.GPU.not_run("GPU execution", "there is no `smoke` or `test-command`")
    elif not seen.is_importable(cell):
        check = CheckId.GPU.not_run("GPU execution", _NO_DRIVER)
    elif not any(cell.accelerator.runs(arch, gpu) for arch in cell.target.archs):
        check = CheckId.GPU.not_run("GPU execution", f"`archs` has no code for this GPU, {gpu}")
    return replace(check, gpu=str(gpu))


def run_tests(installed: Installed, seen: Seen, installer: Installer, root: Path) -> Check:
    """Their requirements come only now: they could stand in for what the wheel fails to require."""
    target, venv = installed.cell.target, installed.venv
    if not seen.is_importable(installed.cell):
        return CheckId.TESTS.not_run("test-command", _NO_DRIVER)
    venv.add(installer.with_companions(without_torch(target.test_requires)))
    command = [word.replace("{project}", str(root)) for word in target.test_command]
    prefixes = venv.path / "prefixes"  # each Python that the command starts notes its own here
    storage.remove(prefixes)
    with CheckId.TESTS.judging(), venv.uv.runner.meanwhile(venv.compile_torch):
        done = installed.run(command, TORCHWHEEL_PREFIXES=str(prefixes))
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


def on_floor(wheel: Wheel, floor: TorchBuild, own: Installer, folder: Path) -> list[Check]:
    """The imports and the smoke script again, on the oldest torch that the wheel admits."""
    cell, runner = own.cell, own.uv.runner
    try:
        source = runner.unless_cancelled(lambda: find_floor(cell, floor, own.source, own.uv))
    except BuildError as error:  # no fault of the wheel's
        runner.log.write(error.describe())
        is_certain = isinstance(error, UnavailableError) and error.certain
        subject = f"the floor, torch {floor}"
        return [CheckId.FLOOR.not_run(subject, "it cannot be had here", transient=not is_certain)]
    if cell.parent:  # it may not admit the floor, and the smoke script may import it
        cell = replace(cell, target=replace(cell.target, smoke=None))
    installer, torch = replace(own, cell=cell, source=source, lock=None), str(source.torch)
    installed = install([wheel], installer, installer.venv(folder / "floor-env", "floor"))
    with CheckId.FLOOR.judging(torch):
        parts = list(judge(installed, observe(installed)))
    undone = [part for part in parts if part.outcome == Outcome.NOT_RUN]
    checks = [CheckId.FLOOR.not_run(f"on torch {torch}: {it.subject}", it.reason) for it in undone]
    if len(undone) < len(parts):
        checks.append(CheckId.FLOOR.passed(f"the floor, torch {torch}"))
    return [replace(check, torch=torch) for check in checks]
