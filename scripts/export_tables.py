"""Write the shipped export table. `nox -s export-tables` runs this, and downloads about 25 GB."""

import asyncio
import re
import tempfile
from pathlib import Path

import rattler
from packaging.version import Version

from torchwheel.audit import table
from torchwheel.audit.fetch import Fetcher
from torchwheel.audit.torches import Library, Torch, read_library
from torchwheel.errors import UncheckedError
from torchwheel.indexes.settings import IndexSettings
from torchwheel.variants.names import TorchBuild
from torchwheel.variants.platforms import REFERENCE

OLDEST = Version("2.6")
BESIDES_PYPI = [TorchBuild.parse("2.13.0+cpu")]

# What every process has loaded once it has imported torch. A library that forgot to link one of
# these names its symbols without a version, and only a list tells them from the truly undefined.
_SYSTEM_PACKAGES = [f"sysroot_{REFERENCE.conda_subdir}={REFERENCE.glibc}", "libstdcxx", "libgcc"]
_SYSTEM_LIBRARIES = [
    REFERENCE.loader, "libc.so.6", "libdl.so.2", "libgcc_s.so.1", "libm.so.6",
    "libpthread.so.0", "librt.so.1", "libstdc++.so.6", "libutil.so.1",
]  # fmt: skip


def read_torches(fetcher: Fetcher) -> tuple[list[Torch], dict[TorchBuild, list[str]]]:
    """Every build to ship, and the Pythons of those that are PyPI's."""
    torches = []
    for build in BESIDES_PYPI:
        if not (torch := fetcher.labelled(build)):
            raise UncheckedError(f"no wheelhouse or index has torch {build}")
        torches.append(torch)
    listed = fetcher.client.wheels(fetcher.client.settings.default_page("torch"), "torch")
    wheels = [w for w in listed if REFERENCE.installs(w.tags, None) and not w.version.is_prerelease]
    pypi = {}
    for release in sorted({wheel.version for wheel in wheels if wheel.version >= OLDEST}):
        torches.append(fetcher.default(release))
        tags = {t.interpreter for w in wheels if w.version == release for t in w.tags}
        minors = sorted(int(tag[3:]) for tag in tags if re.fullmatch(r"cp3\d+", tag))
        pypi[torches[-1].build] = [f"3.{minor}" for minor in minors]
    return sorted(torches, key=lambda torch: torch.build), pypi


def read_system() -> list[Library]:
    with tempfile.TemporaryDirectory() as folder:
        prefix, host = Path(folder, "prefix"), rattler.VirtualPackage.detect()
        records = asyncio.run(
            rattler.solve(["conda-forge"], _SYSTEM_PACKAGES, virtual_packages=host)
        )
        asyncio.run(rattler.install(records, prefix, Path(folder, "cache"), show_progress=False))
        found = (read_library(min(prefix.rglob(name)), "") for name in _SYSTEM_LIBRARIES)
        return [library for library in found if library]


def main() -> None:
    fetcher = Fetcher(IndexSettings.from_environment())
    system = read_system()
    torches, pypi = read_torches(fetcher)
    table.SHIPPED.write_bytes(table.pack(torches, system, pypi))


if __name__ == "__main__":
    main()
