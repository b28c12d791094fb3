"""Runs in the smoke venv, on any Python from 3.9, and reports what it sees. It judges nothing.

Usage: probe.py REQUEST ANSWER, where both files hold JSON. The request's smoke script, if it
has one, runs once the answer is written, which saves it an import of torch.
"""

from __future__ import annotations

import ctypes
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
from typing import Any

SITE = Path(os.environ["TORCHWHEEL_SITE_PACKAGES"])


def announce(step: str) -> None:
    """If the process dies, this line tells what it was doing."""
    os.write(1, f"> {step}\n".encode())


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
        try:
            return original(*arguments, **options)
        except Exception as error:
            failure = error
            raise
        finally:
            loads[:] = [load for load in loads if load["name"] != name]
            loads.append(outcome(name, failure))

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


def load_in_child(library: str) -> dict[str, Any]:
    """A fork has torch loaded already, and nothing that another library brought along."""
    announce(f"load {library}")
    with tempfile.TemporaryFile("w+") as answer, tempfile.TemporaryFile("w+") as printed:
        if not (child := os.fork()):
            os.dup2(printed.fileno(), 2)
            result = attempt(library, lambda name: ctypes.CDLL(str(SITE / name), os.RTLD_NOW))
            json.dump({**result, "mapped": mapped_files()}, answer)
            answer.flush()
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
        return outcome(library, text=f"{last_words}error: the process ended with {how}")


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


def observe(request: dict[str, Any]) -> dict[str, Any]:
    """If `libraries` is None, the modules are a package and its submodules, and are watched.

    Otherwise the last of them is torch, which the libraries need.
    """
    modules, libraries = request["modules"], request["libraries"]
    if stub := os.environ.get("TORCHWHEEL_DRIVER_STUB"):
        ctypes.CDLL(stub)  # from now on it answers to the driver's name
    is_watched = libraries is None
    loads, absent = watch_loads() if is_watched else ([], [])
    imports: list[dict[str, Any]] = []
    for module in modules:
        announce(f"import {module}")
        imports.append(attempt(module, importlib.import_module))
        if imports[0]["error"] and is_watched:
            break
    seen: dict[str, Any] = {"imports": imports, "loads": loads, "absent": absent, "libraries": []}
    if not is_watched and not imports[-1]["error"]:
        if modules == ["torch"]:
            gc.freeze()  # so that torch's own objects are not taken apart on exit. The wheel's are.
            seen["gpu"] = gpu_capability()
        seen["libraries"] = [load_in_child(library) for library in libraries]
    return {**seen, "mapped": mapped_files(), "libc": os.confstr("CS_GNU_LIBC_VERSION")}


def main() -> None:
    asked, answer = sys.argv[1:]
    del sys.argv[1:], sys.path[0]
    gc.disable()  # it takes a sixth of `import torch`. On exit, Python collects regardless.
    request = json.loads(Path(asked).read_text(encoding="utf-8"))
    result = observe(request)
    Path(answer).write_text(json.dumps(result), encoding="utf-8")
    if script := request["script"]:
        announce("smoke script")
        gc.enable()
        sys.path.insert(0, str(Path(script).resolve().parent))
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
