"""Another processor's Linux, under qemu's user-mode emulator. It needs no binfmt and no root."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from torchwheel.install import Uv
from torchwheel.system import storage
from torchwheel.toolchain.conda import Packages
from torchwheel.variants import Platform
from torchwheel.wheel.elf import ELF_MAGIC

PROCESSOR_VARIABLE = "QEMU_CPU"
OLDEST_PROCESSOR = "cortex-a72"  # Armv8.0, as in the first Graviton and the Raspberry Pi 4

_PROCESSOR = "neoverse-n1"  # as in Graviton 2 and Ampere Altra
_RUNTIMES = ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1")  # that a manylinux system has
_LAYOUT = 1  # raised when an install changes, so that a cached one is made again
_MACHINE_AT = 18  # in an ELF header
_SUBPROCESS = Path(__file__).with_name("subprocess.py.in")
# CMake hands it scripts and this machine's programs too, and those run as they are. It does without
# this qemu's `-execve`, which overwrites the arguments of a program that is found on the PATH.
_RUN = """\
#!/bin/sh
name=$1
if [ "$1" = -0 ]; then name=$2; shift 2; fi
program=$1; shift
case $program in */*) ;; *) program=$(command -v "$program" || echo "./$program") ;; esac
case $(od -An -v -w20 -N20 -tx1 "$program" 2>/dev/null) in
  " 7f 45 4c 46"*" {machine}") ;;
  *) exec "$program" "$@" ;;
esac
exec {qemu} -cpu "${{{variable}:-{processor}}}" -L {root} -0 "$name" "$program" "$@"
"""


@dataclass(frozen=True)
class EmulatedSystem:
    """It has the oldest glibc that the wheel is for, so an installer takes only what suits that."""

    prefix: Path
    platform: Platform

    @classmethod
    def install(cls, platform: Platform, uv: Uv) -> Self:
        own, runtimes = packages(platform)
        prefix = own.install(uv, lambda it: cls(it, platform)._finish(runtimes.install(uv)))  # noqa: SLF001
        return cls(prefix, platform)

    @property
    def run(self) -> Path:
        """A program that runs its arguments, whichever of the two processors they are for."""
        return self.prefix / "bin" / "run"

    @property
    def libraries(self) -> Path:
        return self.prefix / "root" / "lib64"

    def _finish(self, runtimes: Path) -> None:
        """Only libraries go into the root, since whatever is there hides this machine's."""
        sysroot = self.prefix / self.platform.triplet / "sysroot"
        self.libraries.mkdir(parents=True)
        self.libraries.with_name("lib").symlink_to(self.libraries.name)
        for file in (*(sysroot / "lib64").iterdir(), *(runtimes / "lib" / it for it in _RUNTIMES)):
            (self.libraries / file.name).symlink_to(file)
        qemu = self.prefix / "bin" / f"qemu-execve-{self.platform.machine}"
        paths = {"qemu": qemu, "root": self.libraries.parent}
        text = _RUN.format(
            machine=self._machine.hex(" "),
            variable=PROCESSOR_VARIABLE,
            processor=_PROCESSOR,
            **{name: shlex.quote(str(path)) for name, path in paths.items()},
        )
        _write_script(self.run, text)

    def wrap_programs(self, prefix: Path) -> None:
        """Put a script in place of each, which anything on this machine can start.

        Python takes the script for itself, so its venvs are emulated too.
        """
        for program in list(filter(self._is_program, prefix.glob("bin/*"))):
            command = shlex.quote(str(self.run)), shlex.quote(str(real_program(program)))
            program.rename(real_program(program))
            _write_script(program, '#!/bin/sh\nexec {} -0 "$0" {} "$@"\n'.format(*command))
        # A setup.py may compile a program and run it, and take a failure for a missing feature.
        addition = _SUBPROCESS.read_text(encoding="utf-8").format(run=ascii(str(self.run)))
        for module in {it.resolve() for it in prefix.glob("lib/python3*/subprocess.py")}:
            storage.write_atomically(module, module.read_bytes() + addition.encode())
            for stale in module.parent.glob("__pycache__/subprocess.*"):
                stale.unlink()

    def _is_program(self, path: Path) -> bool:
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(_MACHINE_AT + 2)
        return head.startswith(ELF_MAGIC) and head[_MACHINE_AT:] == self._machine

    @property
    def _machine(self) -> bytes:
        return self.platform.elf_machine.to_bytes(2, "little")


def made_for(platform: Platform, wanted: Packages) -> Packages:
    """The same packages, for the processor of that platform."""
    if platform.is_host:
        return wanted
    recipe = storage.digest(wanted.recipe, packages(platform)[0].folder)
    return replace(wanted, subdir=platform.conda_subdir, recipe=recipe)


def install_runnable(
    wanted: Packages, platform: Platform, uv: Uv, finish: Callable[[Path], None]
) -> Path:
    """For the result of `made_for`."""
    if platform.is_host:
        return wanted.install(uv, finish)
    system = EmulatedSystem.install(platform, uv)

    def finish_and_wrap(prefix: Path) -> None:
        finish(prefix)
        system.wrap_programs(prefix)

    return wanted.install(uv, finish_and_wrap)


def real_program(script: Path) -> Path:
    """What stands behind one that has been wrapped. It keeps its `$ORIGIN`."""
    return script.with_name(f".{script.name}.emulated")


def packages(platform: Platform) -> tuple[Packages, Packages]:
    """The emulator with glibc, and the other libraries of its system."""
    runtimes = replace(Packages.pinned("runtimes", platform), subdir=platform.conda_subdir)
    recipe = storage.digest(
        _RUN, _PROCESSOR, storage.sha256_of(_SUBPROCESS), _LAYOUT, runtimes.specs
    )
    return Packages.pinned("emulator", platform, recipe), runtimes


def _write_script(path: Path, text: str) -> None:
    storage.write_atomically(path, text)
    path.chmod(0o755)
