"""Runs in the smoke venv, on any Python from 3.9, and reports what it sees. It judges nothing.

Usage: probe.py REQUEST ANSWER JOURNAL, where the files hold JSON. The request's smoke script, if
it has one, runs once the answer is written, which saves it an import of torch. The journal gets a
line for each event as it happens, so it is there even if the process dies.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import importlib
import json
import os
import runpy
import sys
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchwheel.build.stages.smoke.inside import torchwheel_dispatcher as dispatcher
    from torchwheel.build.stages.smoke.inside import torchwheel_traps as traps
    from torchwheel.build.stages.smoke.inside.torchwheel_attempts import attempt, in_child, outcome
else:  # they lie beside this script, under names that no package would take
    import torchwheel_dispatcher as dispatcher
    import torchwheel_traps as traps
    from torchwheel_attempts import attempt, in_child, outcome

SITE = Path(os.environ["TORCHWHEEL_SITE_PACKAGES"])
REQUEST, ANSWER, JOURNAL = map(Path, sys.argv[1:])
PROCESS = os.getpid()
MOVED: dict[str, str] = {}  # in a bundle, where a library is stored. It goes by its own place.


def announce(step: str) -> None:
    """If the process dies, this line tells what it was doing."""
    os.write(1, f"> {step}\n".encode())


def record(event: str, file: str) -> None:
    if os.getpid() == PROCESS:  # a fork answers for itself
        with JOURNAL.open("a", encoding="utf-8") as journal:
            journal.write(json.dumps([event, file]) + "\n")


def mapped_files() -> list[str]:
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    return sorted({line[line.index("/") :] for line in lines if ".so" in line and "/" in line})


def watch(
    owner: type, method: str, path_of: Callable[..., object], loads: list[dict[str, Any]]
) -> None:
    """Record each load from site-packages, so that one whose error is swallowed still shows."""
    original = getattr(owner, method)

    def watched(*arguments: object, **options: object) -> object:
        path = os.path.normpath(str(path_of(*arguments, **options)))
        name, failure = os.path.relpath(path, SITE) if path.startswith("/") else path, None
        name = next((place for place, stored in MOVED.items() if stored == name), name)
        record("load", name)
        try:
            return original(*arguments, **options)
        except Exception as error:
            failure = error
            raise
        finally:
            loads[:] = [load for load in loads if load["name"] != name]
            loads.append(outcome(name, failure))
            if failure:
                record("refused", name)

    setattr(owner, method, watched)


class LastResort:
    """The last import finder, so it is asked only for modules that do not exist."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def find_spec(self, name: str, *_: object) -> None:
        self.names.append(name)


def watch_loads() -> tuple[list[dict[str, Any]], list[str]]:
    """Two lists that fill from now on: the libraries that are loaded, and the modules not found."""
    loads: list[dict[str, Any]] = []
    watch(ctypes.CDLL, "__init__", lambda _self, name, *_, **__: name, loads)
    for method in ("create_module", "exec_module"):
        watch(ExtensionFileLoader, method, lambda loader, _: loader.path, loads)
    not_found = LastResort()
    sys.meta_path.append(not_found)
    return loads, not_found.names


def load_together(libraries: list[str], known: set[str]) -> dict[str, Any]:
    """The outcome goes by the name of the last."""

    def load(_name: str) -> None:
        for library in libraries:
            ctypes.CDLL(str(SITE / MOVED.get(library, library)), os.RTLD_NOW)

    result = attempt(libraries[-1], load)
    return {**result, **dispatcher.registered(known), "mapped": mapped_files()}


def load_apart(sets: list[list[str]]) -> list[dict[str, Any]]:
    """A fork has torch loaded already, and nothing that another library brought along."""
    known, loads = dispatcher.names() or set(), []
    for libraries in sets:
        announce(f"load {' and '.join(libraries)}")
        loads.append(in_child(libraries[-1], functools.partial(load_together, libraries, known)))
    return loads


def load_without_backends(sets: list[list[str]]) -> dict[str, Any]:
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    importlib.import_module("torch")
    return {"libraries": load_apart(sets)}


def describe_gpu(torch: ModuleType) -> object:
    """Intel's by its name, AMD's by its arch, and NVIDIA's by its capability."""
    if getattr(torch.version, "xpu", None) or torch.__version__.endswith("+xpu"):
        return torch.xpu.get_device_name() if torch.xpu.is_available() else None
    if not torch.cuda.is_available():
        return None
    if getattr(torch.version, "hip", None):  # `torch.cuda` is also ROCm's
        return torch.cuda.get_device_properties(0).gcnArchName
    return torch.cuda.get_device_capability()


def visible_gpu() -> object:
    """Asked in a fork, so that the script finds the driver untouched."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, json.dumps(describe_gpu(sys.modules["torch"])).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    return json.loads(os.read(reader, 4096) or "null")


class AfterTorch:
    """An import finder that acts between `import torch` and the package's next line.

    Later, a copy of one of the package's libraries could no longer be loaded.
    """

    def __init__(self, action: Callable[[], None]) -> None:
        self.action = action

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "torch" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                sys.meta_path.remove(self)
                self.action()

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def import_one(module: str, loads: list[dict[str, Any]]) -> dict[str, Any]:
    announce(f"import {module}")
    record("import", module)
    before = [*loads]
    result = attempt(module, importlib.import_module)
    failed = [load for load in loads if load["error"] and all(load is not it for it in before)]
    return {**result, "failed_loads": failed}


def load_entry_point(target: str) -> dict[str, Any]:
    """`target` is `module` or `module:attribute`."""
    module, _, attribute = target.partition(":")
    found = []

    def load(_name: str) -> None:
        names = filter(None, attribute.split("."))
        found.append(functools.reduce(getattr, names, importlib.import_module(module)))

    announce(f"load the entry point {target}")
    return {**attempt(target, load), "is_callable": any(map(callable, found))}


def observe(request: dict[str, Any]) -> dict[str, Any]:
    """If `libraries` is None, the modules are a package and its submodules.

    Otherwise one of them is torch, which the libraries need.
    """
    modules, sets = request["modules"], request["libraries"]
    imports: list[dict[str, Any]] = []
    seen: dict[str, Any] = {"imports": imports, "libraries": [], "entry_points": []}

    def load_libraries() -> None:
        if modules == ["torch"]:
            gc.freeze()  # so that torch's own objects are not taken apart on exit. The wheel's are.
        seen["libraries"] = seen["libraries"] or load_apart(sets)
        announce(f"import {modules[len(imports)]}")

    if sets is not None:
        if request["is_backend"]:  # torch itself would import the package
            apart = in_child("torch", functools.partial(load_without_backends, sets))
            seen["libraries"] = apart.get("libraries", [])
        sys.meta_path.insert(0, AfterTorch(load_libraries))
    if request.get("after_torch"):
        announce("import torch")
        attempt("torch", importlib.import_module)  # the probe of the libraries judges that
    seen["loads"], seen["absent"] = watch_loads()
    for module in modules:
        imports.append(import_one(module, seen["loads"]))
        if imports[0]["error"] and sets is None:
            break
    if not imports[0]["error"] and sets is None:
        seen["entry_points"] = [*map(load_entry_point, request["entry_points"])]
        seen |= dispatcher.registered()
    elif not imports[0]["error"] and modules == ["torch"]:
        seen["gpu"] = visible_gpu()
    return {**seen, "mapped": mapped_files(), "libc": os.confstr("CS_GNU_LIBC_VERSION")}


def main() -> None:
    del sys.argv[1:], sys.path[0]
    gc.disable()  # it takes a sixth of `import torch`. On exit, Python collects regardless.
    if stub := os.environ.get("TORCHWHEEL_DRIVER_STUB"):
        ctypes.CDLL(stub)  # from now on it answers to the driver's name
    if os.environ.get("TORCHWHEEL_OLD_CPU"):
        traps.report_to(functools.partial(record, "trap"))
    request = json.loads(REQUEST.read_text(encoding="utf-8"))
    MOVED.update(request["moved"])
    ANSWER.write_text(json.dumps(observe(request)), encoding="utf-8")
    if script := request["script"]:
        announce("smoke script")
        gc.enable()
        sys.path.insert(0, str(Path(script).resolve().parent))
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
