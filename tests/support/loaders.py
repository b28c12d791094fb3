"""What a wheel's libraries miss beside a real torch, found without any code of the audit's.

    python -m support.loaders TORCH PATTERNS WHEEL [WHEEL...]

The verdicts in `tests/slow/other_platforms.toml` came from this. TORCH is the Python of a venv
with torch (an emulated one for aarch64), or the folder into which a Windows or macOS torch was
installed. PATTERNS name the libraries to load, with commas between. Further wheels are those that
the first requires. For macOS, llvm-objdump must be LLVM 16's or newer.
"""

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from support.projects import execute
from support.wine import Wine, windows_path

_TORCHS = re.compile(r"__Z\w{0,4}(3c10|2at|5torch)|_aoti_|_torch_")
# Packages load their libraries in an order of their own, so what fails is tried once more.
_LOAD = """
import ctypes, glob, json, os, sys
if os.name == "nt":  # what `import torch` and delvewheel do, without the minute that wine takes
    own = os.environ["TORCH"] + "/torch/lib"
    kept = [os.add_dll_directory(it) for it in [own, *glob.glob(sys.argv[1] + "/*.libs")]]
    kept += [ctypes.CDLL(it) for it in glob.glob(own + "/*.dll")]
else:
    import torch
def errors(paths):
    for path in paths:
        try:
            ctypes.CDLL(path, mode=os.RTLD_NOW | os.RTLD_GLOBAL if os.name != "nt" else 0)
        except OSError as error:
            yield path, str(error)
print("RESULT", json.dumps([*dict(errors(dict(errors(sys.argv[2:])))).values()]), flush=True)
os._exit(0)
"""


def by_dlopen(python, site, libraries):
    return _errors(_run([python, "-c", _LOAD, site, *libraries], {}))


def by_wine(torch, site, libraries):
    """Where Windows would refuse a library, wine makes up the missing function, and logs that."""
    wine = Wine.installed()
    env = {"WINEDEBUG": "-all,err+module,warn+module", "KMP_AFFINITY": "disabled"}
    env["TORCH"] = windows_path(torch)
    arguments = map(windows_path, [site, *libraries])
    done = _run([*wine.python, "-S", "-c", _LOAD, *arguments], wine.environ | env)
    log = [line for line in done.stderr.splitlines() if site.name in line]
    made_up = [it for line in log for it in re.findall(r"No implementation for (\S+)", line)]
    absent = [it for line in log for it in re.findall(r"Library (\S+) .* not found", line)]
    said = [f"No implementation for {it}" for it in made_up]
    said += [f"Library {it} not found" for it in absent] if "RESULT []" not in done.stdout else []
    return list(dict.fromkeys(said)) or _errors(done)


def by_llvm(torch, site, libraries):
    """No load: each bind names a library, and is looked up in that library's exports."""
    patterns = ("*.so", "*.dylib", ".dylibs/*")
    files = [it for top in (site, torch) for pattern in patterns for it in top.rglob(pattern)]
    by_name = {file.name.partition(".")[0]: file for file in [*files, *libraries]}
    said = []
    for library in libraries:
        used = _objdump(library, "--dylibs-used")
        paths = re.findall(r"(?m)^\t(?!/usr/lib/|/System/)(\S+) \((?!.*weak)", used)
        paths = [it for it in paths if it not in _objdump(library, "--dylib-id").split()]
        absent = (it for it in paths if Path(it).name.partition(".")[0] not in by_name)
        said += [f"Library not loaded: {it}" for it in absent]
        for owner, symbol in _binds(library):
            if owner in {"flat-namespace", "weak"} and _TORCHS.match(symbol):
                if not any(symbol in _exports(file) for file in files):
                    said.append(f"Symbol not found anywhere: {symbol}")
            elif owner in by_name and owner != "libc++" and symbol not in _exports(by_name[owner]):
                said.append(f"Symbol not found: {symbol}, expected in {owner}")
    return list(dict.fromkeys(said))


def _binds(library):
    """Of the old tables or of chained fixups, but for weak imports, which may be missing."""
    tables = _objdump(library, "--bind", "--lazy-bind", "--dyld-info")
    found = re.findall(r"(?m)^__\S+ .* (\S+) +(_\S+) *$", tables)
    assert found, f"no binds in {library}"
    return found


@functools.cache
def _exports(library):
    if library.stem in {"libtorch", "libtorch_global_deps"}:  # llvm-objdump refuses an empty trie
        return set()
    return set(re.findall(r"(?m)^\S+ +(_\S+)", _objdump(library, "--exports-trie")))


def _objdump(library, *options):
    return execute("llvm-objdump", "--macho", "--arch=arm64", *options, library)


def _run(command, env):
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "errors": "replace"}
    return subprocess.run(command, env=os.environ | env, check=False, timeout=900, **options)


def _errors(done):
    if result := re.search(r"(?m)^RESULT (.*)", done.stdout):
        return json.loads(result[1])
    last = [line for line in done.stderr.splitlines() if ":module:" not in line][-4:]
    return [f"the process ended with {done.returncode}: {last}"]


def missed(torch, patterns, wheels):
    method = by_wine if "win_" in wheels[0].name else by_dlopen
    method = by_llvm if "macosx" in wheels[0].name else method
    with tempfile.TemporaryDirectory() as folder:
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(folder)
        matches = [sorted(Path(folder).glob(pattern)) for pattern in patterns]
        if not all(matches):
            return [f"the wheel has no {patterns[matches.index([])]}"]
        files = [it for match in matches for it in match]
        libraries = [it for it in files if it.suffix in {".so", ".pyd", ".dll", ".dylib"}]
        return [it.replace(f"{folder}/", "") for it in method(torch, Path(folder), libraries)]


if __name__ == "__main__":
    torch, patterns, *wheels = sys.argv[1:]
    print("\n".join(missed(Path(torch).absolute(), patterns.split(","), [*map(Path, wheels)])))
