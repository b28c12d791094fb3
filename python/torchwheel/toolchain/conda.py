"""Packages from conda-forge, each set installed once into a folder of the cache."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torchwheel.errors import BuildError
from torchwheel.install import Uv
from torchwheel.system import locks, storage
from torchwheel.variants import Platform, facts, host

HERE = Path(__file__).parent
CHANNEL_VARIABLE = "TORCHWHEEL_CONDA_CHANNEL"
_NO_SOLUTION = 3  # as in scripts/install.py


def toolchains_folder() -> Path:
    return storage.cache_folder() / "toolchains"


@dataclass(frozen=True)
class Packages:
    """A set of packages. `recipe` stands for whatever is done to them after they are unpacked."""

    name: str
    specs: Sequence[str]
    recipe: str = ""

    @classmethod
    def pinned(cls, name: str, platform: Platform, recipe: str = "", **values: object) -> Self:
        values |= {"subdir": platform.conda_subdir, "glibc": platform.glibc}
        specs = [spec.format(**values) for spec in facts.table("conda-packages")[name]]
        return cls(name, specs, recipe)

    @property
    def folder(self) -> Path:
        key = storage.digest(host().conda_subdir, self.specs, self.recipe)
        return toolchains_folder() / f"{self.name}-{key}"

    def install(self, uv: Uv, finish: Callable[[Path], None] = lambda _folder: None) -> Path:
        """Files in the folder are hard links into a cache: `finish` may replace, never edit."""

        def fill(folder: Path) -> None:
            uv.runner.log.say(f"installing {self.name} from conda-forge into {folder}")
            storage.write_atomically(folder / "packages.txt", self.solve(uv, str(folder)))
            finish(folder)

        return locks.fill_once(self.folder, fill, uv.runner.stop_if_cancelled)

    def solve(self, uv: Uv, prefix: str = "") -> str:
        """The packages' file names. Given a prefix, it also installs them there."""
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


def availability(uv: Uv, *wanted: Packages) -> str:
    """Where they would come from. Raises what `install` would, without downloading a package."""
    absent = [packages for packages in wanted if not (packages.folder / ".complete").exists()]
    for packages in absent:
        packages.solve(uv)
    return f"from conda-forge ({'to download' if absent else 'installed'})"


def python_packages(version: str) -> Packages:
    """Unlike the machine's Python, this one is known to run on an old glibc."""
    build = f" *_cp{version.replace('.', '')}" if version.endswith("t") else ""
    return Packages(f"python{version}", [f"python {version.removesuffix('t')}.*{build}"])


def install_python(version: str, uv: Uv) -> Path:
    return python_packages(version).install(uv) / "bin" / f"python{version}"
