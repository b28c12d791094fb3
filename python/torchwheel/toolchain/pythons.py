"""Pythons from conda-forge. Unlike the machine's, they are known to run on an old glibc."""

import ast
import os
import pprint
import re
import shutil
from dataclasses import replace
from pathlib import Path

from torchwheel.findings.diagnosis import diagnose
from torchwheel.install import Uv
from torchwheel.install.uv import with_own_tools
from torchwheel.plan import Cell
from torchwheel.system import environ, storage
from torchwheel.toolchain.conda import Packages
from torchwheel.toolchain.cross import system as emulated
from torchwheel.toolchain.old_system import LIBSTDCXX, OldSystem
from torchwheel.variants import Platform

_LAYOUT = "1"  # raised when an install changes, so that a cached one is made again
# Loaded from the start, or a library with a RUNPATH would get the machine's.
_PRELOADED = ("librt.so.1", "libresolv.so.2", LIBSTDCXX)
_PREFIX = "/@PREFIX@"
_SEARCHES_PREFIX = re.compile(rf"(?<!\S)(-isystem|-[BIL]|-Wl,-rpath(-link)?,)\s*{_PREFIX}\S*")


def packages(version: str, platform: Platform) -> Packages:
    build = f" *_cp{version.replace('.', '')}" if version.endswith("t") else ""
    specs = [f"python {version.removesuffix('t')}.*{build}"]
    return emulated.made_for(platform, Packages(f"python{version}", specs, _LAYOUT))


def install(version: str, platform: Platform, uv: Uv) -> Path:
    prefix = emulated.install_runnable(packages(version, platform), platform, uv, _keep_to_itself)
    return prefix / "bin" / f"python{version}"


def install_for(cell: Cell, uv: Uv) -> Path:
    """One that loads the cell's wheel. If the machine's glibc is too old, it brings the cell's."""
    if not cell.platform.is_newer_than_host:
        return install(cell.python, cell.platform, uv)
    system, program = OldSystem.install(cell.platform, uv), Path("bin", f"python{cell.python}")

    def move_onto_system(prefix: Path) -> None:
        _keep_to_itself(prefix)
        folders = environ.search_path(*system.folders, prefix / "lib")
        edits = [
            ["--set-interpreter", str(system.loader)],
            ["--force-rpath", "--set-rpath", folders],
            *(["--add-needed", name] for name in _PRELOADED),
        ]
        with storage.replacing(prefix / program) as copy:
            shutil.copy(prefix / program, copy)
            for edit in edits:
                done = uv.runner.run(["patchelf", *edit, copy], env=with_own_tools())
                if not done.ok:
                    raise diagnose(f"no Python could be made for glibc {cell.platform.glibc}", done)

    own = replace(packages(cell.python, cell.platform), recipe=f"{_LAYOUT}{system.prefix}")
    return own.install(uv, move_onto_system) / program


def _keep_to_itself(prefix: Path) -> None:
    """Take its own folders out of the flags that setuptools gets from it.

    They would offer its OpenSSL, zstd and SQLite ahead of `libraries`, and no lock pins those.
    Conda also writes the prefix there as it is, so a space splits a flag and a quote ends a string.
    """
    for module in {it.resolve() for it in prefix.glob("lib/python3*/_sysconfigdata*.py")}:
        text = os.fsdecode(module.read_bytes()).replace(str(prefix), _PREFIX)
        variables = ast.literal_eval(text.partition("build_time_vars =")[2].strip())
        for name, value in variables.items():
            if isinstance(value, str):
                variables[name] = _SEARCHES_PREFIX.sub("", value).replace(_PREFIX, str(prefix))
        storage.write_atomically(module, f"build_time_vars = {pprint.pformat(variables)}\n")
        for stale in module.parent.glob(f"__pycache__/{module.stem}.*"):
            stale.unlink()
