"""qemu's user-mode emulator, as the oldest processor that torch runs on."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torchwheel.errors import UncheckedError
from torchwheel.system import storage
from torchwheel.variants import Platform

_VARIABLE = "TORCHWHEEL_EMULATOR"
# By qemu's name for it, with the flags that Linux shows for it. This is x86-64-v2, with no AVX.
_OLDEST = {
    "x86_64": (
        "Nehalem",
        (
            "fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush mmx "
            "fxsr sse sse2 syscall nx lm pni ssse3 cx16 sse4_1 sse4_2 popcnt lahf_lm"
        ),
    )
}


class NoEmulatorError(UncheckedError):
    """Nothing here can play an older processor."""


@dataclass(frozen=True)
class Emulator:
    """It runs one program. What that program starts runs on the real processor."""

    program: Path
    processor: str
    flags: str

    @classmethod
    def find(cls, platform: Platform) -> Self:
        if platform.machine not in _OLDEST:
            raise NoEmulatorError(f"torchwheel knows no emulator for {platform.machine}")
        usual = f"qemu-{platform.machine}"
        if (chosen := os.environ.get(_VARIABLE)) is None:
            found, problem = (
                shutil.which(usual) or shutil.which(f"{usual}-static"),
                f"no {usual} here",
            )
            fix = "install the package qemu-user"
        else:
            found, problem = shutil.which(chosen), f"{_VARIABLE} names no program"
            fix = f"unset it to use {usual}"
        if not found:
            raise NoEmulatorError(problem, fix=fix)
        return cls(Path(found).absolute(), *_OLDEST[platform.machine])

    def command(self, folder: Path) -> list[str | Path]:
        """The files in `folder` stand in for the machine's, whose cpuinfo would promise more."""
        real = storage.read_stamp(Path("/proc/cpuinfo")) or ""
        cpuinfo = re.sub(r"(?m)^(flags\s*:).*", rf"\1 {self.flags}", real)
        storage.write_atomically(folder / "proc" / "cpuinfo", cpuinfo)
        return [self.program, "-cpu", self.processor, "-L", folder]
