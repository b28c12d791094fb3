"""gcc from conda-forge, set up to link against glibc 2.28 and a libstdc++ of that age."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

from torchwheel.build.job import Job
from torchwheel.findings.diagnosis import diagnose
from torchwheel.system import storage
from torchwheel.system.process import Runner
from torchwheel.toolchain.baseline import make_baseline
from torchwheel.toolchain.conda import HERE, Packages

GLIBC = "2.28"


@dataclass(frozen=True)
class Gcc:
    """The layout of conda-forge's compiler packages."""

    prefix: Path

    @property
    def triplet(self) -> str:
        return f"{platform.machine()}-conda-linux-gnu"

    @property
    def sysroot(self) -> Path:
        return self.prefix / self.triplet / "sysroot"

    @property
    def loader(self) -> Path:
        """The program that starts another under the sysroot's glibc."""
        return self.sysroot / "lib64" / f"ld-{GLIBC}.so"

    @property
    def support(self) -> Path:
        """The folder of gcc's own libraries and specs."""
        (folder,) = (self.prefix / "lib" / "gcc" / self.triplet).iterdir()
        return folder

    def program(self, name: str) -> Path:
        return self.prefix / "bin" / f"{self.triplet}-{name}"

    def programs(self) -> dict[str, Path]:
        """The compilers and binutils, by their everyday names."""
        found = self.prefix.glob(f"bin/{self.triplet}-*")
        return {path.name.removeprefix(f"{self.triplet}-"): path for path in found}


def baseline_packages() -> Packages:
    return Packages.pinned("baseline")


def packages() -> Packages:
    steps = [storage.sha256_of(HERE / name) for name in ("gcc.py", "baseline.py")]
    return Packages.pinned("compiler", storage.digest(steps, baseline_packages().specs))


def install(job: Job) -> Gcc:
    return Gcc(packages().install(job, lambda prefix: _finish(job, Gcc(prefix))))


def _finish(job: Job, gcc: Gcc) -> None:
    def tool(name: str, *arguments: str | Path) -> str:
        # Without the log, which thousands of symbols would drown.
        runner = Runner(cancelled=job.runner.cancelled)
        if not (done := runner.run([gcc.program(name), *arguments], env={})).ok:
            raise diagnose(f"conda-forge's {name} does not run on this machine", done)
        return done.output

    # conda's gcc would write its own folder into every library as an RPATH.
    specs = gcc.support / "specs"
    text = re.sub(r"%\{!static:-rpath .*/lib\}", "", specs.read_text(encoding="utf-8"))
    storage.write_atomically(specs, text)
    old = baseline_packages().install(job)
    make_baseline(gcc.support / "baseline", old / "lib", gcc.support / "libstdc++.a", tool)
