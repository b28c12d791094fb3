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
import re
import runpy
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchwheel.build.stages.smoke.inside import torchwheel_dispatcher as dispatcher
    from torchwheel.build.stages.smoke.inside import torchwheel_traps as traps
else:  # they lie beside this script, under names that no package would take
    import torchwheel_dispatcher as dispatcher
    import torchwheel_traps as traps

SITE = Path(os.environ["TORCHWHEEL_SITE_PACKAGES"])
REQUEST, ANSWER, JOURNAL = map(Path, sys.argv[1:])


def announce(step: str) -> None:
    """If the process dies, this line tells what it was doing."""
    os.write(1, f"> {step}\n".encode())


def record(event: str, file: str) -> None:
    with JOURNAL.open("a", encoding="utf-8") as journal:
        journal.write(json.dumps([event, file]) + "\n")


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def missing_module(error: BaseException | None) -> str | None:
    """The module that an import lacked, also if the code put that in words of its own."""
    for each in causes(error):
        if isinstance(each, ModuleNotFoundError) and each.name:
            return each.name
        if not (each.__cause__ or isinstance(each, ImportError)):
            break  # a new fault, in the code that handled the old one
    return None


def outcome(name: str, error: BaseException | None = None, text: str = "") -> dict[str, Any]:
    """Root cause first: `torch.ops.load_library` hides the loader's message behind its own."""
    chain = list(causes(error))[::-1]
    text = text or "\n".join(f"{type(each).__name__}: {each}" for each in chain)
    return {
        "name": name,
        "error": text,
        "missing": missing_module(error),
        "on_stub": "TORCHWHEEL_DRIVER_STUB" in os.environ,
        "absent_libraries": re.findall(r"([\w.+-]+): cannot open shared object", text),
        "undefined": re.findall(r"undefined symbol: (\w+)", text),
        "exits": isinstance(error, SystemExit),
        "signal": None,
    }


def attempt(name: str, action: Callable[[str], object]) -> dict[str, Any]:
    try:
        action(name)
    except BaseException as error:  # noqa: BLE001 - a module that calls sys.exit fails too
        traceback.print_exc()
        return outcome(name, error)
    return outcome(name)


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


def in_child(name: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """What `work` returns in a fork, or an outcome that says how the fork ended."""
    with tempfile.TemporaryFile("w+") as answer, tempfile.TemporaryFile("w+") as printed:
        if not (child := os.fork()):
            try:
                os.dup2(printed.fileno(), 2)
                json.dump(work(), answer)
                answer.flush()
            except BaseException:  # noqa: BLE001 - a fork must not go on as the probe
                traceback.print_exc()
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        printed.seek(0)
        sys.stderr.write(last_words := printed.read())
        if text := answer.read():
            return dict(json.loads(text))
        how = (
            f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
        )
        ended = outcome(name, text=f"{last_words}error: the process ended with {how}")
        return {**ended, "signal": -status if status < 0 else None}


def load_together(libraries: list[str], known: set[str]) -> dict[str, Any]:
    """The outcome goes by the name of the last."""

    def load(_name: str) -> None:
        for library in libraries:
            ctypes.CDLL(str(SITE / library), os.RTLD_NOW)

    result, operators = attempt(libraries[-1], load), dispatcher.operators(known)
    namespaces = {name.partition("::")[0] for name in operators or ()}
    if operators is not None:  # an empty TORCH_LIBRARY shows in no operator's name
        namespaces.update(os.environ["TORCHWHEEL_PACKAGES"].split())
        namespaces -= {name.partition("::")[0] for name in known}
    seen = {"operators": operators, "namespaces": dispatcher.owned(namespaces)}
    return {**result, **seen, "mapped": mapped_files()}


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


def gpu_capability() -> object:
    """Asked in a fork, so that the script finds the driver untouched."""
    torch = sys.modules["torch"]
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            if torch.cuda.is_available():
                os.write(writer, json.dumps(torch.cuda.get_device_capability()).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    return json.loads(os.read(reader, 100) or "null")


def import_one(module: str) -> dict[str, Any]:
    announce(f"import {module}")
    record("import", module)
    return attempt(module, importlib.import_module)


def load_entry_point(target: str) -> dict[str, Any]:
    """`target` is `module` or `module:attribute`."""
    module, _, attribute = target.partition(":")
    found = []

    def load(_name: str) -> None:
        names = filter(None, attribute.split("."))
        found.append(functools.reduce(getattr, names, importlib.import_module(module)))

    announce(f"load the entry point {target}")
    return {**attempt(target, load), "is_callable": any(map(callable, found))}


def observe_libraries(request: dict[str, Any]) -> dict[str, Any]:
    """Before anything of the package is imported, since a copy of a library cannot join it."""
    seen: dict[str, Any] = {}
    sets = request["libraries"]
    if request["is_backend"]:  # torch would import the package
        seen = in_child("torch", functools.partial(load_without_backends, sets))
    torch = import_one("torch")
    if torch["error"]:
        return {"imports": [torch]}
    gc.freeze()  # so that torch's own objects are not taken apart on exit. The wheel's are.
    gpu = None if request["modules"] else gpu_capability()
    return {"imports": [torch], "gpu": gpu, "libraries": seen.get("libraries") or load_apart(sets)}


def observe(request: dict[str, Any]) -> dict[str, Any]:
    """Torch and the libraries, unless those are None; then the modules and the entry points."""
    if stub := os.environ.get("TORCHWHEEL_DRIVER_STUB"):
        ctypes.CDLL(stub)  # from now on it answers to the driver's name
    if os.environ.get("TORCHWHEEL_OLD_CPU"):
        traps.report_to(functools.partial(record, "trap"))
    seen: dict[str, Any] = {"imports": [], "libraries": [], "entry_points": []}
    if request["libraries"] is not None:
        seen.update(observe_libraries(request))
    seen["loads"], seen["absent"] = watch_loads()
    imports = seen["imports"]
    for module in request["modules"]:
        if not (imports and imports[0]["error"]):
            before = [*seen["loads"]]
            imports.append(import_one(module))
            failed = (load for load in seen["loads"] if load["error"])
            imports[-1]["failed_loads"] = [it for it in failed if all(it is not b for b in before)]
    if request["modules"] and not imports[0]["error"]:
        seen["entry_points"] = [*map(load_entry_point, request["entry_points"])]
        seen["operators"] = dispatcher.operators()
    return {**seen, "mapped": mapped_files(), "libc": os.confstr("CS_GNU_LIBC_VERSION")}


def main() -> None:
    del sys.argv[1:], sys.path[0]
    gc.disable()  # it takes a sixth of `import torch`. On exit, Python collects regardless.
    request = json.loads(REQUEST.read_text(encoding="utf-8"))
    ANSWER.write_text(json.dumps(observe(request)), encoding="utf-8")
    if script := request["script"]:
        announce("smoke script")
        gc.enable()
        sys.path.insert(0, str(Path(script).resolve().parent))
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
