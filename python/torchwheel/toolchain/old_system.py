"""The oldest system that a wheel's tag admits, and Pythons that run on it. It has no compiler."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torchwheel.install import Uv
from torchwheel.system import environ
from torchwheel.toolchain.conda import Packages
from torchwheel.toolchain.cross import system as emulated
from torchwheel.variants import Platform, facts

LIBSTDCXX = "libstdc++.so.6"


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
        glibc = self.prefix / self.platform.triplet / "sysroot" / "lib64"
        if self.platform.is_host:
            return glibc, self.prefix / "lib"
        return glibc, min(self.prefix.rglob(LIBSTDCXX)).parent

    @property
    def loader(self) -> Path:
        """The program that starts another on this system."""
        return self.folders[0] / self.platform.loader

    def command(self, python: Path, uv: Uv) -> list[str | Path]:
        """That starts a Python from `pythons.install` on this system."""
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
