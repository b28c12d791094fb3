"""conda-forge's Python, which unlike the machine's is known to run on glibc 2.28."""

from pathlib import Path

from torchwheel.job import Job
from torchwheel.toolchain.conda import Packages


def packages(version: str) -> Packages:
    """`version` is spelt as in the configuration: `3.12`, or `3.14t`."""
    number = version.removesuffix("t")
    build = f" *_cp{version.replace('.', '')}" if version.endswith("t") else ""
    return Packages(f"python{version}", [f"python {number}.*{build}"])


def install(job: Job) -> Path:
    version = job.cell.python
    return packages(version).install(job) / "bin" / f"python{version}"
