"""Part of the `import` check: each entry point leads somewhere, and none breaks `import torch`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from packaging.requirements import Requirement

from torchwheel.build.stages.smoke.declared import BACKENDS, EntryPoint, entry_points_of
from torchwheel.build.stages.smoke.imports import lacking, not_run
from torchwheel.build.stages.smoke.installed import Attempt, Installed, Probe
from torchwheel.build.stages.smoke.layout import import_roots, is_skipped, is_third_party
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import explain
from torchwheel.plan import Check, CheckId
from torchwheel.variants import same_project
from torchwheel.wheel.built import Wheel
from torchwheel.wording import counted


def targets_under(installed: Installed, wheel: Wheel, root: str) -> list[str]:
    """Those to load once `root` is imported. The first root has any that lie under none."""
    roots, skipped = import_roots(wheel), installed.cell.target.skip_imports
    return [
        point.target
        for point in entry_points_of(wheel)
        if point.module and not is_skipped(point.module, skipped)
        if root == next((it for it in roots if f"{point.module}.".startswith(f"{it}.")), roots[0])
    ]


def blame_backends(installed: Installed, probes: Iterable[tuple[str, Probe]]) -> None:
    """Raises if one of these modules can be imported only while torch loads no backend."""
    points = [it for wheel in installed.wheels for it in entry_points_of(wheel)]
    backends = [point for point in points if point.group == BACKENDS]
    for module, probe in probes if backends else ():
        if not _fails(installed, probe):
            continue
        variables = {**installed.variables, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
        if _fails(installed, replace(installed, variables=variables).imports([module])):
            return
        is_cycle = module != "torch" and not _fails(installed, installed.imports(["torch"]))
        if is_cycle:
            cause = f"{module} imports torch, which calls it while {module} is only half imported"
            fix = (
                f"move the function to a top-level module of its own that imports nothing of "
                f"{module}, or define it above the first import that leads to torch"
            )
        else:
            cause = "`import torch` calls it, so no program beside this wheel can import torch"
            fix = "have it name a function that takes no arguments, and never raises"
        raise BuildError(
            f"`import {module}` fails because of {' or '.join(map(str, backends))}",
            evidence=probe.written["imports"][0]["error"] if probe.written else "",
            cause=cause,
            fix=fix,
        )


def _fails(installed: Installed, probe: Probe) -> bool:
    if not probe.written:
        return True
    first = probe.written["imports"][0]
    return bool(first["error"]) and not lacking(installed, first)


def judge(installed: Installed, wheel: Wheel, probes: Sequence[Probe]) -> Iterator[Check]:
    attempts = {it["name"]: it for probe in probes for it in probe.furthest["entry_points"]}
    loaded = 0
    for point in entry_points_of(wheel):
        attempt = attempts.get(point.target)
        if not point.module and point.is_called:
            raise BuildError(
                f"{point} names no function", fix="write it as package.module:function"
            )
        if not attempt:
            yield CheckId.IMPORT.left_out(str(point), "its module is not imported here")
        elif needed := lacking(installed, attempt):
            yield not_run(str(point), needed)
        elif reason := _excuse(installed, wheel, point, attempt):
            yield CheckId.IMPORT.left_out(str(point), reason)
        elif attempt["error"]:
            error = explain(f"{point} does not load", attempt["error"], fix="see the log")
            if _is_absent(point, attempt) or not (attempt["missing"] or error.cause):
                error.cause = f"the installed wheel has no {point.target} that can be imported"
                error.fix = (
                    "correct the entry point in the pyproject, or ship and fix what it names"
                )
            raise error
        elif point.is_called and not attempt["is_callable"]:
            raise BuildError(
                f"{point} names no function", fix="write it as package.module:function"
            )
        else:
            loaded += 1
    if loaded:
        yield CheckId.IMPORT.passed(counted(loaded, "entry point"))


def _excuse(installed: Installed, wheel: Wheel, point: EntryPoint, attempt: Attempt) -> str | None:
    missing = attempt["missing"]
    if attempt["exits"] and point.is_called:
        return "its module runs when it is imported"
    file = PurePosixPath(*point.module.split("."), point.attribute)
    if attempt["error"] and point.attribute and not point.is_called and file in wheel.files:
        return "it names a file"
    if not all(is_third_party(each, missing) for each in installed.wheels):
        return None
    if _is_absent(point, attempt) and not point.has_extras:
        # A mistyped name looks like another project's, but no extra brings it.
        is_promised = any(same_project(Requirement(it).name, missing) for it in wheel.requires)
        lacks_parent = installed.cell.parent and not installed.parent
        return f"it needs {missing}" if is_promised or lacks_parent else None
    has_extras = any("extra" in str(Requirement(it).marker) for it in wheel.requires)
    is_optional = point.has_extras or has_extras or installed.cell.parent or not point.is_called
    return f"it needs {missing}" if is_optional else None


def _is_absent(point: EntryPoint, attempt: Attempt) -> bool:
    return f"{point.module}.".startswith(f"{attempt['missing']}.")
