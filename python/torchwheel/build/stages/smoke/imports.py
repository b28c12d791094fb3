"""The `import` check: judge what the probes saw of a wheel's modules and libraries."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from torchwheel.build.stages.smoke.installed import Attempt, Installed, Probe, lacks_driver
from torchwheel.build.stages.smoke.layout import (
    import_roots,
    is_skipped,
    is_third_party,
    needs_an_extra,
    own_libraries,
    submodules,
    widest_without,
)
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import explain
from torchwheel.plan import Check, CheckId
from torchwheel.variants import Provider
from torchwheel.wheel.elf import read_elf
from torchwheel.wording import counted

_NO_DRIVER = "the GPU driver"
# With the stub loaded, code that asks for a GPU fails in words of its own.
_WANTS_A_GPU = re.compile(r"(?i)stub library|cuda|cuinit|gpu|driver|nvml")
_FROM_THE_LOADER = re.compile(r"undefined symbol|cannot open shared object")


def lacking(installed: Installed, attempt: Attempt) -> str | None:
    """What an attempt failed for want of, if that is the user's to provide and not the wheel's."""
    cell, error = installed.cell, attempt["error"]
    if cell.accelerator.has_gpu and lacks_driver(attempt):
        return _NO_DRIVER
    if (
        attempt["on_stub"]
        and _WANTS_A_GPU.search(error)
        and not (attempt["missing"] or _FROM_THE_LOADER.search(error))
    ):
        return _NO_DRIVER
    for name in attempt["absent_libraries"]:
        is_left = any(fnmatchcase(name, pattern) for pattern in cell.target.no_vendor)
        # One that a dependency has installed should have been found.
        if is_left and not any(installed.venv.site_packages.rglob(name)):
            return f"{name}, which `no-vendor` leaves to the user"
    return None


def _not_run(subject: str, needed: str) -> Check:
    """A release can wait for a machine with a driver. None may have all that `no-vendor` lists."""
    check = CheckId.IMPORT.not_run(subject, f"it needs {needed}")
    return replace(check, optional=needed != _NO_DRIVER)


def skipped(installed: Installed) -> Iterator[Check]:
    wheel = installed.wheel
    modules = [name for root in import_roots(wheel) for name in submodules(wheel, root)]
    for pattern in installed.cell.target.skip_imports:
        if any(is_skipped(name, [pattern]) for name in modules):
            yield CheckId.IMPORT.left_out(f"import {pattern}", "skip-imports")
    for library in own_libraries(wheel):
        if is_skipped(library, installed.cell.target.skip_imports):
            yield CheckId.IMPORT.left_out(str(library), "skip-imports")


def judge_package(installed: Installed, root: str, probe: Probe) -> Iterator[Check]:
    """A package that was imported before torch, then its submodules."""
    seen = probe.furthest
    package, *modules = seen["imports"]
    if needed := lacking(installed, package):
        yield _not_run(f"import {root}", needed)
        return
    if needs_an_extra(installed.wheel, root, package["missing"]):
        yield CheckId.IMPORT.left_out(f"import {root}", f"it needs {package['missing']}")
        return
    if package["error"]:
        raise _fault(f"`import {root}` fails{probe.caveat}", package)
    failed = []
    for module in modules:
        name, missing = module["name"], module["missing"]
        if needed := lacking(installed, module):
            yield _not_run(f"import {name}", needed)
        elif is_third_party(installed.wheel, missing):
            installed.venv.uv.runner.log.note(f"{name} was not imported: it needs {missing}")
        elif module["error"]:
            failed.append(module)
    if failed:
        raise _submodules_fail(failed, modules, probe.caveat)
    _refuse_swallowed(installed, root, seen["loads"], seen["absent"])
    _refuse_borrowed(installed, seen["mapped"])
    yield CheckId.IMPORT.passed(f"import before torch{probe.caveat}")
    if imported := sum(not module["error"] for module in modules):
        yield CheckId.IMPORT.passed(counted(imported, "submodule") + probe.caveat)


def _submodules_fail(failed: list[Attempt], every: list[Attempt], caveat: str) -> BuildError:
    """All are named, since finding them one at a time would take a build for each."""
    advice = "; if it is not meant to import here, list it in `skip-imports`"
    error = _fault(f"`import {failed[0]['name']}` fails{caveat}", failed[0], advice)
    if len(failed) > 1:
        sound = [module["name"] for module in every if not module["error"]]
        names = json.dumps(widest_without([module["name"] for module in failed], sound))
        error.problem += f", and so does that of {counted(len(failed) - 1, 'other module')}"
        error.fix += f". These cover them all: {names}"
    return error


def judge_libraries(installed: Installed, probe: Probe) -> Iterator[Check]:
    """Each shared object, loaded in a process of its own."""
    (torch,), loads = probe.furthest["imports"], probe.furthest["libraries"]
    if torch["error"]:
        raise _fault("`import torch` fails", torch)
    for load in loads:
        if needed := lacking(installed, load):
            yield _not_run(load["name"], needed)
        elif load["error"]:
            raise _fault(f"{load['name']} cannot be loaded on its own{probe.caveat}", load)
        else:
            _refuse_borrowed(installed, load["mapped"])
    if loaded := sum(not load["error"] for load in loads):
        yield CheckId.IMPORT.passed(
            f"{counted(loaded, 'library', 'libraries')} loaded{probe.caveat}"
        )


def import_parent(installed: Installed, root: str) -> Check:
    probe = installed.probe([root], only_import=True)
    (package,) = probe.furthest["imports"]
    if needed := lacking(installed, package):
        return _not_run(f"import {root}", needed)
    if package["error"]:
        raise _fault(f"`import {root}` fails{probe.caveat}", package)
    return CheckId.IMPORT.passed(f"import {root}{probe.caveat}")


def _refuse_swallowed(
    installed: Installed, root: str, loads: list[Attempt], absent_modules: list[str]
) -> None:
    """A file that the wheel lacks may be one of several that the package tries."""
    own = {str(library) for library in installed.wheel.libraries}
    loads = [{**load, "error": ""} if _lost_nothing(installed, load) else load for load in loads]
    any_loaded = any(load["name"] in own and not load["error"] for load in loads)
    for load in loads:
        is_inside = load["name"].startswith(root.replace(".", "/") + "/")
        matters = load["name"] in own or (is_inside and not any_loaded)
        is_listed = is_skipped(PurePosixPath(load["name"]), installed.cell.target.skip_imports)
        if load["error"] and matters and not (is_listed or lacking(installed, load)):
            advice = "; and let the error reach the user"
            raise _fault(f"{root} hides that {load['name']} fails to load", load, advice)
    libraries = {path.name.partition(".")[0]: path for path in installed.wheel.libraries}
    for module in absent_modules:
        library = libraries.get(module.rpartition(".")[2])
        if library and not any_loaded:
            raise BuildError(
                f"{root} hides that it cannot import {module}",
                cause=f"the wheel has that library as {library}",
                fix="install it where the package looks, and let the error reach the user",
            )


def _lost_nothing(installed: Installed, load: Attempt) -> bool:
    """Whether an import loaded the library, and missed only an empty module of another name.

    Such a module exists to have operators registered, and Python has done that when it complains.
    """
    if "does not define module export function" not in load["error"]:
        return False
    with (installed.venv.site_packages / load["name"]).open("rb") as file:
        imports = read_elf(file, with_gpu_code=False).imports
    return {name for name in imports if name.startswith(("Py", "_Py"))} == {"PyModule_Create2"}


def _refuse_borrowed(installed: Installed, mapped: list[str]) -> None:
    venv = installed.venv
    for path in map(Path, mapped):
        is_torchs = Provider.GPU_RUNTIME.provides(path.name) or Provider.TORCH.provides(path.name)
        if not is_torchs or path.is_relative_to(venv.path.resolve()):
            continue
        # With UV_LINK_MODE=symlink, the venv's files resolve into uv's cache.
        if not any(map(path.samefile, venv.site_packages.rglob(path.name))):
            raise BuildError(
                f"the wheel loads only because this machine has {path}",
                cause=f"torch {venv.source.torch} does not bring it, or is imported later",
                fix="import torch first; link the library statically; or require the nvidia-* "
                "package that has it and add an $ORIGIN RPATH to it",
            )


def _fault(problem: str, attempt: Attempt, further_advice: str = "") -> BuildError:
    error = explain(problem, attempt["error"], fix="see the traceback in the log")
    error.fix += "" if "`skip-imports`" in error.fix else further_advice
    return error
