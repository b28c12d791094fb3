"""Packages from conda-forge, each set installed once into a folder of the cache."""

import functools
import os
import platform
import sys
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torchwheel.build.job import Job
from torchwheel.errors import BuildError
from torchwheel.install.uv import Uv
from torchwheel.system import storage

HERE = Path(__file__).parent
CHANNEL_VARIABLE = "TORCHWHEEL_CONDA_CHANNEL"
_SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
_NO_SOLUTION = 3  # as in scripts/install.py


def toolchains_folder() -> Path:
    return storage.cache_folder() / "toolchains"


def subdir() -> str | None:
    """conda-forge's name for this platform, if it is one that manylinux wheels are built on."""
    has_glibc = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
    return _SUBDIRS.get(platform.machine()) if has_glibc else None


@functools.cache
def _pins() -> dict[str, list[str]]:
    return tomllib.loads((HERE / "pins.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Packages:
    """A set of packages. `recipe` stands for whatever is done to them after they are unpacked."""

    name: str
    specs: Sequence[str]
    recipe: str = ""

    @classmethod
    def pinned(cls, name: str, recipe: str = "", **values: object) -> Self:
        return cls(name, [spec.format(subdir=subdir(), **values) for spec in _pins()[name]], recipe)

    @property
    def folder(self) -> Path:
        key = storage.digest(subdir(), self.specs, self.recipe)
        return toolchains_folder() / f"{self.name}-{key}"

    @property
    def is_installed(self) -> bool:
        return (self.folder / ".complete").exists()

    def install(self, job: Job, finish: Callable[[Path], None] = lambda _folder: None) -> Path:
        """Files in the folder are hard links into a cache: `finish` may replace, never edit."""

        def fill(folder: Path) -> None:
            job.say(f"installing {self.name} from conda-forge into {folder}")
            storage.write_atomically(folder / "packages.txt", self._run(job.uv, str(folder)))
            finish(folder)

        return storage.fill_once(self.folder, fill, job.stop_if_cancelled)

    def check_available(self, uv: Uv) -> None:
        """Raise what `install` would, without downloading a package."""
        if not self.is_installed:
            self._run(uv, "")

    def _run(self, uv: Uv, prefix: str) -> str:
        problem = f"{self.name} ({', '.join(self.specs)}) cannot be had from conda-forge"
        if uv.settings.offline:
            cause = "it is not in the cache yet, and this run is offline"
            raise BuildError(problem, cause=cause, fix="build once without --offline")
        env = uv.settings.uv_environ() | {CHANNEL_VARIABLE: os.environ.get(CHANNEL_VARIABLE, "")}
        script, cache = HERE / "scripts" / "install.py", toolchains_folder() / "conda"
        done = uv.runner.run([sys.executable, "-P", script, cache, prefix, *self.specs], env=env)
        if done.ok:
            files = (line[2:] for line in done.output.splitlines() if line.startswith("+ "))
            return "\n".join(sorted(files))
        if done.returncode == _NO_SOLUTION:
            cause, fix = "the channel has no such release", "check the version"
        else:
            cause = "the channel could not be read, or the cache could not be written"
            fix = f"check the network and the disk, or set {CHANNEL_VARIABLE} to a mirror"
        evidence = "\n".join(done.output.splitlines()[:6])
        fix += '; toolchain = "host" builds with the tools of this machine'
        raise BuildError(problem, evidence=evidence, cause=cause, fix=fix)
