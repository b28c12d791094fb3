"""The oldest system that a wheel's tag admits, and Pythons that run on it. It has no compiler."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from torchwheel.findings.diagnosis import diagnose
from torchwheel.install import Uv
from torchwheel.install.uv import with_own_tools
from torchwheel.plan import Cell
from torchwheel.system import environ, storage
from torchwheel.toolchain.conda import Packages
from torchwheel.toolchain.cross import system as emulated
from torchwheel.variants import Platform, facts

_LIBSTDCXX = "libstdc++.so.6"
# Loaded from the start, or a library with a RUNPATH would get the machine's.
_PRELOADED = ("librt.so.1", "libresolv.so.2", _LIBSTDCXX)


@dataclass(frozen=True)
class OldSystem:
    """Its glibc, libstdc++ and libgcc, in `prefix`."""

    prefix: Path
    platform: Platform

    @classmethod
    def install(cls, platform: Platform, uv: Uv) -> Self:
        return cls(packages(platform).install(uv), platform)

    @property
    def folders(self) -> tuple[Path, Path]:
        """That of glibc, and that of libstdc++, which a cross compiler keeps among its own."""
        glibc, usual = (
            self.prefix / self.platform.triplet / "sysroot" / "lib64",
            self.prefix / "lib",
        )
        return glibc, usual if self.platform.is_host else min(self.prefix.rglob(_LIBSTDCXX)).parent

    @property
    def loader(self) -> Path:
        """The program that starts another on this system."""
        return self.folders[0] / self.platform.loader

    def command(self, python: Path, uv: Uv) -> list[str | Path]:
        """That starts a Python from `install_python` on this system."""
        folders = environ.search_path(*self.folders, python.parents[1] / "lib")
        # The interpreter's own RPATH leads to new runtimes. To the loader, its name is empty.
        options = ["--inhibit-cache", "--inhibit-rpath", "", "--library-path", folders]
        if self.platform.is_host:
            return [self.loader, *options, python]
        run = emulated.EmulatedSystem.install(self.platform, uv).run
        return [run, self.loader, *options, emulated.real_program(python)]


def packages(platform: Platform) -> Packages:
    runtimes = facts.table("old-runtimes")[platform.glibc]
    return Packages.pinned("old-system", platform, runtimes=runtimes)


def python_packages(version: str, platform: Platform) -> Packages:
    """Unlike the machine's Python, this one is known to run on an old glibc."""
    build = f" *_cp{version.replace('.', '')}" if version.endswith("t") else ""
    wanted = Packages(f"python{version}", [f"python {version.removesuffix('t')}.*{build}"])
    return emulated.made_for(platform, wanted)


def install_python(version: str, platform: Platform, uv: Uv) -> Path:
    prefix = emulated.install_runnable(python_packages(version, platform), platform, uv)
    return prefix / "bin" / f"python{version}"


def python_for(cell: Cell, uv: Uv) -> Path:
    """One that loads the cell's wheel. If the machine's glibc is too old, it brings the cell's."""
    if not cell.platform.is_newer_than_host:
        return install_python(cell.python, cell.platform, uv)
    system, program = OldSystem.install(cell.platform, uv), Path("bin", f"python{cell.python}")

    def move_onto_system(prefix: Path) -> None:
        folders = environ.search_path(*system.folders, prefix / "lib")
        edits = [
            ["--set-interpreter", str(system.loader)],
            ["--force-rpath", "--set-rpath", folders],
            *(["--add-needed", name] for name in _PRELOADED),
        ]
        with storage.replacing(prefix / program) as copy:
            shutil.copy(prefix / program, copy)
            for edit in edits:
                if not (done := uv.runner.run(["patchelf", *edit, copy], env=with_own_tools())).ok:
                    raise diagnose(f"no Python could be made for glibc {cell.platform.glibc}", done)

    own = replace(python_packages(cell.python, cell.platform), recipe=str(system.prefix))
    return own.install(uv, move_onto_system) / program
