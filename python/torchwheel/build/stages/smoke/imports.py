"""The `import` check: judge what the probes saw of a wheel's modules and libraries."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchwheel.build.stages.smoke.installed import Installed
from torchwheel.build.stages.smoke.layout import is_third_party, needs_an_extra
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose, explain
from torchwheel.plan import Cell, Check, CheckId
from torchwheel.variants import Provider
from torchwheel.wording import counted

Attempt = dict[str, Any]  # as `outcome` in the probe makes it

_NO_DRIVER = "it needs the GPU driver"


def needs_driver(cell: Cell, attempt: Attempt) -> bool:
    absent = attempt["absent_libraries"]
    return cell.accelerator.has_gpu and any(map(Provider.DRIVER.provides, absent))


def judge_package(installed: Installed, root: str, seen: dict[str, Any]) -> Iterator[Check]:
    """A package that was imported before torch, then its submodules."""
    package, *modules = seen["imports"]
    if needs_driver(installed.cell, package):
        yield CheckId.IMPORT.not_run(f"import {root}", _NO_DRIVER)
        return
    if needs_an_extra(installed.wheel, root, package["missing"]):
        yield CheckId.IMPORT.not_run(f"import {root}", f"it needs {package['missing']}")
        return
    if package["error"]:
        raise _fault(f"`import {root}` fails", package)
    for module in modules:
        name, missing = module["name"], module["missing"]
        if needs_driver(installed.cell, module):
            yield CheckId.IMPORT.not_run(f"import {name}", _NO_DRIVER)
        elif is_third_party(installed.wheel, missing):
            installed.venv.uv.runner.log.note(f"{name} was not imported: it needs {missing}")
        elif module["error"]:
            advice = "; if it is not meant to import here, list it in `skip-imports`"
            raise _fault(f"`import {name}` fails", module, advice)
    _refuse_swallowed(installed, root, seen["loads"], seen["absent"])
    _refuse_borrowed(installed, seen["mapped"])
    yield CheckId.IMPORT.passed("import before torch")
    if imported := sum(not module["error"] for module in modules):
        yield CheckId.IMPORT.passed(counted(imported, "submodule"))


def judge_libraries(installed: Installed, seen: dict[str, Any]) -> Iterator[Check]:
    """Each shared object, loaded in a process of its own."""
    (torch,), loads = seen["imports"], seen["libraries"]
    if torch["error"]:
        raise _fault("`import torch` fails", torch)
    for load in loads:
        if needs_driver(installed.cell, load):
            yield CheckId.IMPORT.not_run(load["name"], _NO_DRIVER)
        elif load["error"]:
            raise _fault(f"{load['name']} cannot be loaded on its own", load)
        else:
            _refuse_borrowed(installed, load["mapped"])
    if loaded := sum(not load["error"] for load in loads):
        yield CheckId.IMPORT.passed(f"{counted(loaded, 'library', 'libraries')} loaded")


def import_parent(installed: Installed, root: str, *, importable: bool) -> Check:
    if not importable:
        return CheckId.IMPORT.not_run(f"import {root}", "the extension needs the GPU driver")
    done = installed.run([installed.venv.python, "-c", f"import {root}"])
    if not done.ok:
        raise diagnose(f"`import {root}` fails", done)
    return CheckId.IMPORT.passed(f"import {root}")


def _refuse_swallowed(
    installed: Installed, root: str, loads: list[Attempt], absent_modules: list[str]
) -> None:
    """A file that the wheel lacks may be one of several that the package tries."""
    own = {str(library) for library in installed.wheel.libraries}
    any_loaded = any(load["name"] in own and not load["error"] for load in loads)
    for load in loads:
        is_inside = load["name"].startswith(root.replace(".", "/") + "/")
        matters = load["name"] in own or (is_inside and not any_loaded)
        if load["error"] and matters and not needs_driver(installed.cell, load):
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
    error.fix += further_advice
    return error
