"""A real Windows Python, from conda-forge, under this machine's wine."""

import functools
import os
import shutil
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.projects import Project, execute
from torchwheel.system import locks, storage

PYTHON = "3.12"

_INSTALL = f"""
import asyncio, os, sys, rattler
async def main():
    channel = os.environ.get("TORCHWHEEL_CONDA_CHANNEL") or "conda-forge"
    windows = rattler.GenericVirtualPackage(
        rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0"))
    records = await rattler.solve(
        [channel], ["python={PYTHON}"], platforms=["win-64", "noarch"], virtual_packages=[windows])
    subdir = rattler.Subdir("win-64")
    await rattler.install(records, sys.argv[1], platform=subdir, show_progress=False)
asyncio.run(main())
os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
"""
# Wine's WMI answers Python's questions about the machine with a crash.
_WITHOUT_WMI = "import sys; sys.modules['_wmi'] = None\n"


def _forwarding_dll(name, target):
    """The smallest DLL that exports one name, as that of a function in another."""
    at, texts = 0x1000, f"{name}\0{target}\0".encode()
    exports = struct.pack("<12x7I", at + 50, 1, 1, 1, at + 40, at + 44, at + 48)
    exports += struct.pack("<IIH", at + 51 + len(name), at + 50, 0) + texts
    head = b"MZ".ljust(60, b"\0") + struct.pack("<I4sHH12xHH", 64, b"PE", 0x8664, 1, 240, 0x2022)
    head += struct.pack("<H22xQII8xH6xII", 0x20B, 0x7E000000, 0x1000, 0x200, 6, 0x2000, 0x200)
    head += struct.pack("<4xH38xIII120x", 3, 16, at, len(exports))
    head += struct.pack("<8s4I12xI", b".edata", 0x200, at, 0x200, 0x200, 0x40000040)
    return head.ljust(0x200, b"\0") + exports.ljust(0x200, b"\0")


def windows_path(path):
    return f"Z:{path}".replace("/", "\\")


def install_for_windows(folder, *requirements):
    """As an installer on Windows would choose them, and only from wheels."""
    where = ["--python-platform=windows", f"--python-version={PYTHON}", "--only-binary=:all:"]
    execute(find_uv_bin(), "pip", "install", "--target", folder, *where, *requirements)


@dataclass(frozen=True)
class Wine:
    """`folder` holds the Python, and the Windows that wine makes up around it."""

    folder: Path

    @classmethod
    @functools.cache
    def installed(cls):
        if not shutil.which("wine"):
            pytest.skip("there is no wine; on Debian, `apt install wine wine64`")

        def install(folder):
            execute(sys.executable, "-P", "-c", _INSTALL, folder / "python")
            (folder / "python/Lib/site-packages/wine.pth").write_text(_WITHOUT_WMI)
            cls(folder).wake()
            # Whatever is written in Rust asks this of Windows 10, and wine 8 lacks it.
            dll = folder / "prefix/drive_c/windows/system32/bcryptprimitives.dll"
            if not dll.exists():
                dll.write_bytes(_forwarding_dll("ProcessPrng", "advapi32.SystemFunction036"))

        name = f"wine-{storage.digest(_INSTALL, execute('wine', '--version'))}"
        wine = cls(locks.fill_once(storage.cache_folder() / "toolchains" / name, install))
        wine.wake()
        return wine

    def wake(self):
        """Start its services apart. They would hold a command's pipes, and slow each start."""
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        (self.folder / "prefix").mkdir(exist_ok=True)
        subprocess.run(["wineserver", "-p60"], env=os.environ | self.environ, check=False, **quiet)
        subprocess.run(["wine", "wineboot"], env=os.environ | self.environ, check=True, **quiet)

    @property
    def python(self):
        return ["wine", str(self.folder / "python/python.exe")]

    @property
    def environ(self):
        return {
            "WINEPREFIX": str(self.folder / "prefix"),
            "WINEDEBUG": "-all",
            # Microsoft's C runtime, which came with Python; and no offer to download Mono or Gecko.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
            "WINEPATH": windows_path(self.folder / "python/Library/bin"),
            "LC_ALL": "C.UTF-8",  # by which wine reads the names of files
        }


@dataclass
class WindowsProject(Project):
    """Its commands run under wine."""

    wine: Wine

    def start(self, *arguments, module="torchwheel", **env):
        return subprocess.Popen(
            [*self.wine.python, "-P", "-m", module, *map(str, arguments)],
            cwd=self.root,
            env=self.env | self.wine.environ | {name: str(value) for name, value in env.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="backslashreplace",
        )
