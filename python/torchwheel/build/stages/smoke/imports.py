"""The `import` check: judge what the probes saw of a wheel's modules and libraries."""

import filecmp
import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from torchwheel.build.stages.smoke.alternatives import Alternatives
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


def not_run(subject: str, needed: str) -> Check:
    """A release can wait for a machine with a driver. None may have all that `no-vendor` lists."""
    check = CheckId.IMPORT.not_run(subject, f"it needs {needed}")
    return replace(check, optional=needed != _NO_DRIVER)


def to_import(installed: Installed, root: str) -> list[str]:
    """Its submodules, but for those that would bring a second alternative into the process."""
    patterns = installed.cell.target.skip_imports
    modules = [it for it in submodules(installed.wheel, root) if not is_skipped(it, patterns)]
    apart = Alternatives.of(installed.wheel).holding_one(modules)
    return [module for module in modules if module not in apart]


def usable(installed: Installed, loads: Sequence[Attempt]) -> set[str]:
    """The libraries that load, or that are not known not to."""
    failed = {load["name"] for load in loads if load["error"] and not lacking(installed, load)}
    return set(map(str, own_libraries(installed.wheel))) - failed


def skipped(installed: Installed) -> Iterator[Check]:
    wheel = installed.wheel
    modules = [name for root in import_roots(wheel) for name in submodules(wheel, root)]
    for pattern in installed.cell.target.skip_imports:
        if any(is_skipped(name, [pattern]) for name in modules):
            yield CheckId.IMPORT.left_out(f"import {pattern}", "skip-imports")
    if apart := Alternatives.of(wheel).holding_one(modules):
        subject = f"import {', '.join(it for it in apart if it.rpartition('.')[0] not in apart)}"
        yield CheckId.IMPORT.left_out(
            subject, "each is for one of several alternative libraries, and the package picks one"
        )
    for library in own_libraries(wheel):
        if is_skipped(library, installed.cell.target.skip_imports):
            yield CheckId.IMPORT.left_out(str(library), "skip-imports")


def judge_package(installed: Installed, root: str, probe: Probe) -> Iterator[Check]:
    """A package or module that users import, then its submodules."""
    seen, alternatives = probe.furthest, Alternatives.of(installed.wheel)
    package, *modules = seen["imports"]
    if needed := lacking(installed, package):
        yield not_run(f"import {root}", needed)
        return
    if needs_an_extra(installed.wheel, root, package["missing"]):
        yield CheckId.IMPORT.left_out(f"import {root}", f"it needs {package['missing']}")
        return
    if package["error"]:
        raise _fault(f"`import {root}` fails{probe.caveat}", package)
    yield from _judge_submodules(installed, probe)
    aloud = [load for module in modules if module["error"] for load in module["failed_loads"]]
    excused = [load for load in aloud if alternatives.purpose_unmet(installed, load)]
    loads = [load for load in seen["loads"] if load not in excused]
    _refuse_swallowed(installed, root, loads, seen["absent"])
    _refuse_borrowed(installed, seen["mapped"])
    _refuse_copies(installed, root, seen["mapped"])
    if probe.after_torch:
        installed.venv.uv.runner.log.note(f"torch has to be imported first: `import torch, {root}`")
    order = "after" if probe.after_torch else "before"
    yield CheckId.IMPORT.passed(f"import {order} torch{probe.caveat}")
    if imported := sum(not module["error"] for module in modules):
        yield CheckId.IMPORT.passed(counted(imported, "submodule") + probe.caveat)


def _judge_submodules(installed: Installed, probe: Probe) -> Iterator[Check]:
    seen, alternatives = probe.furthest, Alternatives.of(installed.wheel)
    modules, loadable, failed = seen["imports"][1:], usable(installed, seen["loads"]), []
    for module in (module for module in modules if module["error"]):
        name, missing = module["name"], module["missing"]
        excuses = (alternatives.excuse(installed, it, loadable) for it in module["failed_loads"])
        if needed := lacking(installed, module):
            yield not_run(f"import {name}", needed)
        elif excuse := next(filter(None, excuses), None):
            yield CheckId.IMPORT.left_out(f"import {name}", excuse)
        elif is_third_party(installed.wheel, missing):
            installed.venv.uv.runner.log.note(f"{name} was not imported: it needs {missing}")
        else:
            failed.append(module)
    if failed:
        raise _submodules_fail(failed, modules, probe.caveat)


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


def judge_libraries(
    installed: Installed, probe: Probe, by_package: Collection[str]
) -> Iterator[Check]:
    """Each shared object, loaded in a process of its own. The package has loaded `by_package`."""
    (torch,), loads = probe.furthest["imports"], probe.furthest["libraries"]
    if torch["error"]:
        raise _fault("`import torch` fails", torch)
    alternatives, loadable = Alternatives.of(installed.wheel), usable(installed, loads)
    for load in loads:
        name = load["name"]
        if not load["error"]:
            _refuse_borrowed(installed, load["mapped"])
        elif needed := lacking(installed, load):
            yield not_run(name, needed)
        elif excuse := alternatives.excuse(installed, load, {*loadable, *by_package}):
            yield CheckId.IMPORT.left_out(name, excuse)
        elif name in by_package:
            installed.venv.uv.runner.log.note(
                f"{name} loads only after what the package loads first"
            )
        elif purpose := alternatives.purpose_unmet(installed, load):
            problem = f"neither {name} nor any alternative to it can be loaded{probe.caveat}"
            error = _fault(problem, load)
            error.cause = (
                f"{purpose}, and {', '.join(sorted(alternatives.to(name)))} cannot replace it"
            )
            error.fix = f"ship one for every machine with torch {installed.venv.source.torch}"
            # One that fails for no reason of its own purpose tells more.
            broken = (it for it in loads if it["name"] in alternatives.to(name))
            if all(alternatives.purpose_unmet(installed, it) for it in broken):
                raise error
        else:
            raise _fault(f"{name} cannot be loaded on its own{probe.caveat}", load)
    if loaded := sum(not load["error"] for load in loads):
        yield CheckId.IMPORT.passed(
            f"{counted(loaded, 'library', 'libraries')} loaded{probe.caveat}"
        )


def judge_parent(installed: Installed, root: str, probe: Probe) -> Check:
    (package,) = probe.furthest["imports"]
    if needed := lacking(installed, package):
        return not_run(f"import {root}", needed)
    if package["error"]:
        raise _fault(f"`import {root}` fails{probe.caveat}", package)
    return CheckId.IMPORT.passed(f"import {root}{probe.caveat}")


def _refuse_swallowed(
    installed: Installed, root: str, loads: list[Attempt], absent_modules: list[str]
) -> None:
    """A file that the wheel lacks may be one of several that the package tries."""
    own = {str(library) for library in installed.wheel.libraries}
    loads = [{**load, "error": ""} if _lost_nothing(installed, load) else load for load in loads]
    any_loaded = {load["name"] for load in loads if not load["error"]} & own
    alternatives = Alternatives.of(installed.wheel)
    in_its_place = any_loaded | {load["name"] for load in loads if lacking(installed, load)}
    # One that fails for no reason of its own purpose tells more.
    loads.sort(key=lambda load: bool(alternatives.purpose_unmet(installed, load)))
    for load in (it for it in loads if not alternatives.excuse(installed, it, in_its_place)):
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
    with installed.file(load["name"]).open("rb") as file:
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
                cause=f"torch {venv.source.torch} does not provide it, or is imported later",
                fix="import torch first; link the library statically; or require the nvidia-* "
                "package that has it and add an $ORIGIN RPATH to it",
            )


def _refuse_copies(installed: Installed, root: str, mapped: list[str]) -> None:
    """The links of a SOVERSION are files in a wheel, which the loader takes for two libraries."""
    file = installed.file
    first: dict[object, PurePosixPath] = {}
    libraries = [it for it in own_libraries(installed.wheel) if str(file(it).resolve()) in mapped]
    for library in libraries:
        other = first.setdefault((library.parent, library.name.partition(".so")[0]), library)
        if other != library and filecmp.cmp(file(other), file(library), shallow=False):
            raise BuildError(
                f"`import {root}` loads both {other} and its copy {library.name}",
                cause="a wheel has no symlinks, so each has its own variables and registrations",
                fix="drop the library's VERSION and SOVERSION, or open it only by its SONAME",
            )


def _fault(problem: str, attempt: Attempt, further_advice: str = "") -> BuildError:
    error = explain(problem, attempt["error"], fix="see the traceback in the log")
    error.fix += "" if "`skip-imports`" in error.fix else further_advice
    return error
