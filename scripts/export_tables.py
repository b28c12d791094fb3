"""Write the shipped export tables: of every platform, or of those that the arguments name.

`nox -s export-tables` runs this. It downloads about 25 GB for x86_64, and less for the others.
"""

import asyncio
import re
import sys
import tempfile
from pathlib import Path

import rattler

from torchwheel.audit.torches import Library, Torch, read_libraries, table
from torchwheel.audit.torches.fetch import Fetcher
from torchwheel.audit.torches.selection import OLDEST_SHIPPED
from torchwheel.errors import UncheckedError
from torchwheel.indexes.settings import IndexSettings
from torchwheel.variants.names import TorchBuild
from torchwheel.variants.platforms import AUDITED, X86_64, Platform, System

BESIDES_PYPI = {X86_64: [TorchBuild.parse("2.13.0+cpu")]}

# What every process has loaded once it has imported torch. A library that forgot to link one of
# these names its symbols without a version, and only a list tells them from the truly undefined.
_SYSTEM_LIBRARIES = [
    "libc.so.6", "libdl.so.2", "libgcc_s.so.1", "libm.so.6",
    "libpthread.so.0", "librt.so.1", "libstdc++.so.6", "libutil.so.1",
]  # fmt: skip


def read_torches(fetcher: Fetcher) -> tuple[list[Torch], dict[TorchBuild, list[str]]]:
    """Every build to ship, and the Pythons of those that are PyPI's."""
    torches, platform = [], fetcher.platform
    for build in BESIDES_PYPI.get(platform, ()):
        if not (torch := fetcher.labelled(build)):
            raise UncheckedError(f"no wheelhouse or index has torch {build}")
        torches.append(torch)
    listed = fetcher.client.wheels(fetcher.client.settings.default_page("torch"), "torch")
    wheels = [w for w in listed if platform.installs(w.tags, None) and not w.version.is_prerelease]
    pypi = {}
    for release in sorted({wheel.version for wheel in wheels if wheel.version >= OLDEST_SHIPPED}):
        torches.append(fetcher.default(release))
        tags = {t.interpreter for w in wheels if w.version == release for t in w.tags}
        minors = sorted(int(tag[3:]) for tag in tags if re.fullmatch(r"cp3\d+", tag))
        pypi[torches[-1].build] = [f"3.{minor}" for minor in minors]
    return sorted(torches, key=lambda torch: torch.build), pypi


def read_system(platform: Platform) -> list[Library]:
    """Elsewhere than on Linux, an import names its library, and no list is needed."""
    if platform.system is not System.LINUX:
        return []
    subdir = platform.conda_subdir
    packages = [f"sysroot_{subdir}={platform.glibc}", "libstdcxx", "libgcc"]
    virtual = rattler.VirtualPackage.detect()  # of this machine, whose Linux and glibc will do
    with tempfile.TemporaryDirectory() as folder:
        prefix, subdirs = (
            Path(folder, "prefix"),
            [rattler.Platform(subdir), rattler.Platform("noarch")],
        )
        records = asyncio.run(
            rattler.solve(["conda-forge"], packages, platforms=subdirs, virtual_packages=virtual)
        )
        asyncio.run(rattler.install(records, prefix, Path(folder, "cache"), show_progress=False))
        names = [platform.loader, *_SYSTEM_LIBRARIES]
        return [*read_libraries({min(prefix.rglob(name)): "" for name in names}, platform)]


def main(names: list[str]) -> None:
    platforms = {platform.name: platform for platform in AUDITED}
    if unknown := sorted({*names} - platforms.keys()):
        sys.exit(f"{unknown[0]} is none of {', '.join(platforms)}")
    for platform in map(platforms.__getitem__, names or platforms):
        system = read_system(platform)
        torches, pypi = read_torches(Fetcher(IndexSettings.from_environment(), platform))
        table.shipped_file(platform).write_bytes(table.pack(torches, system, pypi))


if __name__ == "__main__":
    main(sys.argv[1:])
