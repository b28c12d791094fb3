"""The order of the stages. CPU and CUDA differ only in the data that flows through."""

from collections.abc import Callable
from dataclasses import replace

from packaging.version import Version

from torchwheel import toolchain
from torchwheel.build.background import meanwhile
from torchwheel.build.job import Checks, Job
from torchwheel.build.stages import audit, environment, preflight, repair, smoke, sources
from torchwheel.build.stages.compile import compile_wheel
from torchwheel.install.source import Source
from torchwheel.plan.cells import Cell
from torchwheel.system.git import Checkout
from torchwheel.variants.names import TorchBuild
from torchwheel.wheel.distribution import Wheel


def make_wheels(
    job: Job, source: Source, checkout: Checkout, jobs: Callable[[], int], standby: smoke.Standby
) -> list[Wheel]:
    """Build the extension's wheel, then any parent's. `jobs` says how many compiles fit by then."""
    with (
        meanwhile(job, toolchain.fetch) as wait_for_compilers,
        meanwhile(job, lambda aside: sources.stage_sources(aside, checkout)) as wait_for_sources,
    ):
        with job.stage("build environment"):
            venv = environment.prepare_build_env(job, source)
        with job.stage("preflight"):
            wait_for_compilers()
            tools = toolchain.provide(job, venv)
            preflight.check_toolchain(job, tools)
        with job.stage("stage"):
            staged = wait_for_sources()
    parent = _build_parent(job, source, checkout, tools) if job.cell.parent else None
    standby.start(job, source)
    with job.stage(f"compile with {tools}"):
        compiled = compile_wheel(job, staged, venv, tools, jobs())
    with audit.reading_torch(job, venv) as wait_for_torch:
        with job.stage("repair"):
            wheel = repair.repair_wheel(job, compiled, tools)
        with job.stage("audit"):
            audit.audit_build(job, wheel, wait_for_torch)
    return [wheel, repair.finish_parent(job, parent, wheel, tools)] if parent else [wheel]


def check_wheels(
    job: Job, wheels: list[Wheel], source: Source, standby: smoke.Standby, *, on_floor: bool
) -> None:
    """Exercise the wheels on a cell's Python and torch, then perhaps on the oldest they admit."""
    floor = _floor(job.cell, wheels[0]) if on_floor else None

    def locate_floor(aside: Job) -> Source | None:
        return environment.locate_floor(aside, floor, source) if floor else None

    with meanwhile(job, locate_floor) as wait_for_floor:
        with job.stage("smoke"):
            smoke.smoke_test(job, wheels, source, standby)
        if floor:
            with job.stage(f"smoke on torch {floor.release}"):
                _check_floor(job, wheels[0], floor, wait_for_floor())


def _build_parent(
    job: Job, source: Source, checkout: Checkout, tools: toolchain.Toolchain
) -> Wheel:
    """It comes first because it is quick, and can show that the compile would be in vain."""
    with job.stage("parent"):
        own = job.for_parent()
        venv = environment.prepare_build_env(own, source)
        built = Wheel.read(compile_wheel(own, sources.stage_sources(own, checkout), venv, tools, 1))
        environment.check_parent_agrees(job, source, built)
    return built


def _floor(cell: Cell, wheel: Wheel) -> TorchBuild | None:
    """The oldest torch that a stable-ABI wheel admits, unless that is the cell's own."""
    if not cell.target.stable_abi or cell.exact_torch in wheel.requires:
        return None
    oldest = replace(cell.torch, release=Version(f"{cell.target.stable_abi}.0"))
    return None if oldest == cell.torch else oldest


def _check_floor(job: Job, wheel: Wheel, floor: TorchBuild, source: Source | None) -> None:
    if not source:
        job.checks.skipped.append(f"the floor, torch {floor} (it cannot be had here)")
        return
    cell, checks = job.cell, Checks()
    if cell.parent:  # it may not admit the floor, and the smoke script may import it
        cell = replace(cell, target=replace(cell.target, smoke=None))
    smoke.smoke_test_on_floor(replace(job, cell=cell, checks=checks, lock=None), wheel, source)
    job.checks.passed += [f"the floor, torch {source.torch}"] * (not checks.skipped)
    job.checks.skipped += [f"on torch {source.torch}: {what}" for what in checks.skipped]
