"""The order of the stages. CPU and CUDA differ only in the data that flows through."""

from collections.abc import Callable
from dataclasses import replace

from packaging.version import Version

from torchwheel import toolchain
from torchwheel.checkout import Checkout
from torchwheel.install.source import Source
from torchwheel.job import Checks, Job
from torchwheel.stages import audit, environment, preflight, repair, smoke, sources
from torchwheel.stages.compile import compile_wheel
from torchwheel.wheels import Wheel


def make_wheels(
    job: Job, source: Source, checkout: Checkout, jobs: Callable[[], int]
) -> list[Wheel]:
    """Build the extension's wheel, then any parent's. `jobs` says how many compiles fit by then."""
    with job.stage("build environment"):
        venv = environment.prepare_build_env(job, source)
    with job.stage("preflight"):
        tools = toolchain.provide(job, venv)
        preflight.check_toolchain(job, tools)
    parent = _build_parent(job, source, checkout, tools) if job.cell.parent else None
    with job.stage("stage"):
        staged = sources.stage_sources(job, checkout)
    with job.stage(f"compile with {tools}"):
        compiled = compile_wheel(job, staged, venv, tools, jobs())
    with job.stage("repair"):
        wheel = repair.repair_wheel(job, compiled, tools)
    with job.stage("audit"):
        audit.audit_build(job, wheel, venv)
    return [wheel, repair.finish_parent(job, parent, wheel, tools)] if parent else [wheel]


def check_wheels(job: Job, wheels: list[Wheel], source: Source, *, on_floor: bool) -> None:
    """Exercise the wheels on a cell's Python and torch."""
    with job.stage("smoke"):
        smoke.smoke_test(job, wheels, source)
    if on_floor:
        _check_floor(job, wheels[0], source)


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


def _check_floor(job: Job, wheel: Wheel, own: Source) -> None:
    """Exercise a stable-ABI wheel on the oldest torch that it admits, if that can be had."""
    cell, floor = job.cell, job.cell.target.stable_abi
    oldest = replace(cell.torch, release=Version(f"{floor}.0")) if floor else cell.torch
    if oldest == cell.torch or cell.exact_torch in wheel.requires:
        return
    with job.stage(f"smoke on torch {oldest.release}"):
        if not (source := environment.locate_floor(job, oldest, own)):
            job.checks.skipped.append(f"the floor, torch {oldest} (it cannot be had here)")
            return
        checks = Checks()
        if cell.parent:  # it may not admit the floor, and the smoke script may import it
            cell = replace(cell, target=replace(cell.target, smoke=None))
        smoke.smoke_test_on_floor(replace(job, cell=cell, checks=checks, lock=None), wheel, source)
        job.checks.passed += [f"the floor, torch {source.torch}"] * (not checks.skipped)
        job.checks.skipped += [f"on torch {source.torch}: {what}" for what in checks.skipped]
