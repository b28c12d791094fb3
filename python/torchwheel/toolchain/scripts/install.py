"""Solves conda packages, installs them if given a prefix, and prints an exact spec of each.

Usage: install.py CACHE PREFIX SPEC..., where PREFIX may be empty. It is a process of its own so
that Ctrl-C can end a download, and so that it sees the proxy and certificates that uv is given.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

NO_SOLUTION = 3


async def main(cache: Path, prefix: str, specs: list[str]) -> None:
    client, glibc = rattler.Client.default_client(), os.environ.get("CONDA_OVERRIDE_GLIBC", "2.28")
    subdir = rattler.Platform(os.environ.get("CONDA_SUBDIR") or str(rattler.Platform.current()))
    records = await rattler.solve(
        [os.environ.get("TORCHWHEEL_CONDA_CHANNEL") or "conda-forge"],
        specs,
        platforms=[subdir, rattler.Platform("noarch")],
        gateway=rattler.Gateway(cache / "listings", client=client),
        # Whatever is installed has to run on the oldest system that the wheel is for.
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in (("__unix", "0"), ("__linux", "4.18"), ("__glibc", glibc))
        ],
    )
    if prefix:
        await rattler.install(
            records,
            prefix,
            cache_dir=cache / "packages",
            platform=subdir,
            client=client,
            show_progress=False,
        )
    for record in records:
        digest = f"[sha256={record.sha256.hex()}]" if record.sha256 else ""
        sys.stdout.write(f"+ {record.name.normalized} =={record.version} {record.build}{digest}\n")


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
    except Exception as error:  # noqa: BLE001 - rattler's errors have no common base
        sys.stdout.write(f"error: {error}\n")
        status = NO_SOLUTION if isinstance(error, SolverError) else 1
    sys.stdout.flush()
    os._exit(status)  # rattler's threads can crash an interpreter that is shutting down
