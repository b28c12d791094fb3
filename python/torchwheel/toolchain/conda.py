"""Packages from conda-forge, each set installed once into a folder of the cache."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from torchwheel.errors import BuildError
from torchwheel.install import Uv
from torchwheel.install.pylock import Lock, Pinned
from torchwheel.system import locks, storage
from torchwheel.variants import Platform, facts, host
from torchwheel.variants.platforms import AARCH64

HERE = Path(__file__).parent
CHANNEL_VARIABLE = "TORCHWHEEL_CONDA_CHANNEL"
_NO_SOLUTION = 3  # as in scripts/install.py


def toolchains_folder() -> Path:
    return storage.cache_folder() / "toolchains"


class NoSuchPackageError(BuildError):
    """The channel has answered, and lacks one."""


@dataclass(frozen=True)
class Packages:
    """A set of packages. `recipe` stands for whatever is done to them after they are unpacked."""

    name: str
    specs: Sequence[str]
    recipe: str = ""
    glibc: str = "2.28"  # the oldest that they have to run on
    asked: str = ""  # the part that a project chooses; an upgrade of torchwheel may move the rest
    remedy: str = 'toolchain = "host" builds with the tools of this machine'
    subdir: str = ""  # of the processor that they run on, if that is not this machine's

    @classmethod
    def pinned(cls, name: str, platform: Platform, recipe: str = "", **values: object) -> Self:
        table = facts.table("conda-packages")
        crosses = not platform.is_host and name in table["cross"]
        specs = (table["cross"] if crosses else table)[name]
        values |= {"subdir": platform.conda_subdir, "glibc": platform.glibc}
        asked = " ".join(f"{key}={it}" for key, it in values.items() if f"{{{key}}}" in str(specs))
        specs = [spec.format(machine=platform.machine, **values) for spec in specs]
        # A sysroot for aarch64 asks for a machine with its own glibc, though it needs none.
        glibc = platform.glibc if platform.machine == AARCH64.machine else cls.glibc
        if not crosses:
            return cls(name, specs, recipe, glibc, asked)
        remedy = f"on an {platform.machine} machine, a build does without them"
        return cls(name, specs, recipe, glibc, f"{asked} on={host().conda_subdir}".strip(), remedy)

    @property
    def folder(self) -> Path:
        key = storage.digest(
            self.subdir or host().conda_subdir, self.specs, self.recipe, self.glibc
        )
        return toolchains_folder() / f"{self.name}-{key}"

    @property
    def installed(self) -> tuple[str, ...]:
        """An exact spec of each package that is in the folder."""
        is_complete = (self.folder / ".complete").exists()
        listing = storage.read_stamp(self.folder / "packages.txt") if is_complete else None
        return tuple((listing or "").splitlines())

    def held_to(self, lock: Lock | None) -> Self:
        """The very packages that a lock names. One from an earlier release may not name them."""
        if not lock or self.name not in lock.others:
            return self
        exact = lock.exactly(self.name, self.asked)
        if exact == self.installed:
            return self
        return replace(self, specs=exact, remedy="run `torchwheel lock` again if they are gone")

    def pin(self, uv: Uv) -> Pinned:
        kept = self.installed if uv.settings.offline else ()
        return Pinned(self.asked, kept or self.solve(uv))

    def install(self, uv: Uv, finish: Callable[[Path], None] = lambda _folder: None) -> Path:
        """Files in the folder are hard links into a cache: `finish` may replace, never edit."""

        def fill(folder: Path) -> None:
            uv.runner.log.say(f"installing {self.name} from conda-forge into {folder}")
            listing = "\n".join(self.solve(uv, str(folder)))
            storage.write_atomically(folder / "packages.txt", listing)
            finish(folder)

        return locks.fill_once(self.folder, fill, uv.runner.stop_if_cancelled)

    def solve(self, uv: Uv, prefix: str = "") -> tuple[str, ...]:
        """An exact spec of each package. Given a prefix, it also installs them there."""
        named = ", ".join(spec.partition("[")[0] for spec in self.specs)
        problem = f"{self.name} ({named}) could not be installed from conda-forge"
        if uv.settings.offline:
            cause = "it is not in the cache yet, and this run is offline"
            raise BuildError(problem, cause=cause, fix="build once without --offline")
        env = uv.settings.uv_environ() | {CHANNEL_VARIABLE: os.environ.get(CHANNEL_VARIABLE, "")}
        env |= {"CONDA_OVERRIDE_GLIBC": self.glibc, "CONDA_SUBDIR": self.subdir}
        script, cache = HERE / "scripts" / "install.py", toolchains_folder() / "conda"
        done = uv.runner.run([sys.executable, "-P", script, cache, prefix, *self.specs], env=env)
        if done.ok:
            lines = done.output.splitlines()
            return tuple(sorted(line[2:] for line in lines if line.startswith("+ ")))
        if done.returncode == _NO_SOLUTION:
            system = " with ".join(filter(None, (self.subdir, f"glibc {self.glibc}")))
            cause = f"the channel has no such release, or none that runs on {system}"
            fix = "check the name and the version"
        else:
            cause = "the channel could not be read, or the cache could not be written"
            fix = f"check the network and the disk, or set {CHANNEL_VARIABLE} to a mirror"
        evidence = "\n".join(done.output.splitlines()[:6])
        kind = NoSuchPackageError if done.returncode == _NO_SOLUTION else BuildError
        raise kind(problem, evidence=evidence, cause=cause, fix=f"{fix}; {self.remedy}")


def availability(uv: Uv, *wanted: Packages) -> str:
    """Where they would come from. Raises what `install` would, without downloading a package."""
    absent = [packages for packages in wanted if not packages.installed]
    for packages in absent:
        packages.solve(uv)
    return f"from conda-forge ({'to download' if absent else 'installed'})"
