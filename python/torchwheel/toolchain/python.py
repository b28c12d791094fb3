"""conda-forge's Python, which unlike the machine's is known to run on glibc 2.28."""

from dataclasses import replace
from pathlib import Path

from torchwheel.build.job import Job
from torchwheel.install.source import Source
from torchwheel.install.venv import Venv
from torchwheel.toolchain.conda import Packages


def packages(version: str) -> Packages:
    """`version` is spelt as in the configuration: `3.12`, or `3.14t`."""
    number = version.removesuffix("t")
    build = f" *_cp{version.replace('.', '')}" if version.endswith("t") else ""
    return Packages(f"python{version}", [f"python {number}.*{build}"])


def install(job: Job) -> Path:
    version = job.cell.python
    return packages(version).install(job) / "bin" / f"python{version}"


def venv(job: Job, name: str, source: Source) -> Venv:
    """The job's venv, which under the managed toolchain falls back on this Python."""
    plain = job.venv(name, source)
    is_managed = job.cell.target.toolchain == "managed"
    return replace(plain, spare_python=lambda: install(job)) if is_managed else plain
