"""gcc from conda-forge, set up to link against an old glibc and a libstdc++ of that age."""

import re
from dataclasses import dataclass
from pathlib import Path

from torchwheel.findings.diagnosis import diagnose
from torchwheel.install import Uv
from torchwheel.install.pylock import Lock
from torchwheel.system import Runner, storage
from torchwheel.toolchain.conda import HERE, Packages
from torchwheel.variants import Platform


@dataclass(frozen=True)
class Gcc:
    """The layout of conda-forge's compiler packages."""

    prefix: Path
    platform: Platform

    @property
    def support(self) -> Path:
        """The folder of gcc's own libraries and specs."""
        (folder,) = (self.prefix / "lib" / "gcc" / self.platform.triplet).iterdir()
        return folder

    def program(self, name: str) -> Path:
        return self.prefix / "bin" / f"{self.platform.triplet}-{name}"

    def programs(self) -> dict[str, Path]:
        """The compilers and binutils, by their everyday names."""
        found = self.prefix.glob(f"bin/{self.platform.triplet}-*")
        return {path.name.removeprefix(f"{self.platform.triplet}-"): path for path in found}


def packages(platform: Platform, lock: Lock | None = None) -> tuple[Packages, Packages]:
    """The compiler, and the old runtimes that it links against."""
    steps = [storage.sha256_of(HERE / name) for name in ("gcc.py", "baseline.py")]
    baseline = Packages.pinned("baseline", platform).held_to(lock)
    compiler = Packages.pinned("compiler", platform, storage.digest(steps, baseline.specs))
    return compiler.held_to(lock), baseline


def install(platform: Platform, uv: Uv, lock: Lock | None) -> Gcc:
    compiler, baseline = packages(platform, lock)
    prefix = compiler.install(uv, lambda prefix: _finish(Gcc(prefix, platform), baseline, uv))
    return Gcc(prefix, platform)


def _finish(gcc: Gcc, baseline: Packages, uv: Uv) -> None:
    from torchwheel.toolchain.baseline import make_baseline  # slow to import

    def tool(name: str, *arguments: str | Path) -> str:
        # Without the log, which thousands of symbols would drown.
        runner = Runner(cancelled=uv.runner.cancelled)
        if not (done := runner.run([gcc.program(name), *arguments], env={})).ok:
            raise diagnose(f"conda-forge's {name} does not run on this machine", done)
        return done.output

    # conda's gcc would write its own folder into every library as an RPATH.
    specs = gcc.support / "specs"
    text = re.sub(r"%\{!static:-rpath .*/lib\}", "", specs.read_text(encoding="utf-8"))
    storage.write_atomically(specs, text)
    old = min(baseline.install(uv).rglob("libstdc++.so.6"))
    make_baseline(gcc.support / "baseline", old, gcc.support / "libstdc++.a", tool)
