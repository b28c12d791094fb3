"""Which of NVIDIA's GPUs a wheel's kernels run on."""

import enum
from collections import Counter
from dataclasses import dataclass

from packaging.version import Version

from torchwheel.variants import Arch, Cuda, arch_names
from torchwheel.wheel.contents import Contents
from torchwheel.wheel.fatbin import Container


class Extent(enum.StrEnum):
    """How much of a wheel runs on a GPU. A static index stores the values."""

    NATIVE = "native"
    PTX = "ptx"
    PARTIAL = "partial"
    NONE = "none"


@dataclass(frozen=True)
class Coverage:
    """How many of the wheel's `total` groups of kernels one GPU runs as cubins, and from PTX."""

    name: str
    arch: Arch
    native: int
    from_ptx: int
    total: int

    @property
    def extent(self) -> Extent:
        if self.native + self.from_ptx == self.total:
            return Extent.PTX if self.from_ptx else Extent.NATIVE
        return Extent.PARTIAL if self.native + self.from_ptx else Extent.NONE


def coverage(contents: Contents) -> list[Coverage]:
    """A row for each GPU that has a name or that the wheel names. None without GPU code."""
    code: Counter[Container] = Counter()
    for library in contents.libraries:
        code.update(library.elf.gpu_code)
    if not code:
        return []
    # Of a wheel that names no CUDA, the strictest rules are asked.
    claimed = contents.variant.accelerator if contents.variant else None
    cuda = claimed if isinstance(claimed, Cuda) else Cuda(Version("0"))
    names = arch_names()
    gpus = {arch for arch, name in names.items() if "Tegra" not in name}
    gpus |= {Arch(arch.major, arch.minor) for archs in code for arch in archs}
    rows = []
    for gpu in sorted(gpus):
        native = from_ptx = 0
        for archs, number in code.items():
            usable = [arch for arch in archs if cuda.runs(arch, gpu)]
            if any(not arch.ptx for arch in usable):
                native += number
            elif usable:
                from_ptx += number
        rows.append(Coverage(names.get(gpu, ""), gpu, native, from_ptx, code.total()))
    return rows
