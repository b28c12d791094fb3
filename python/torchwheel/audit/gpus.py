"""Which of NVIDIA's GPUs a wheel's kernels run on."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from torchwheel.variants import Arch, Cuda, arch_names
from torchwheel.wheel.contents import Binary, Contents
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
    if not (slots := with_gpu_code(contents)):
        return []
    # Of a wheel that names no CUDA, the strictest rules are asked.
    claimed = contents.variant.accelerator if contents.variant else None
    cuda = claimed if isinstance(claimed, Cuda) else Cuda(Version("0"))
    names = arch_names()
    gpus = {arch for arch, name in names.items() if "Tegra" not in name}
    containers = {archs for slot in slots for binary in slot for archs in binary.elf.gpu_code}
    gpus |= {Arch(arch.major, arch.minor) for archs in containers for arch in archs}
    rows = []
    for gpu in sorted(gpus):
        usable = {archs: [it for it in archs if cuda.runs(it, gpu)] for archs in containers}
        best = [max((_count(it.elf.gpu_code, usable) for it in slot), key=_merit) for slot in slots]
        rows.append(Coverage(names.get(gpu, ""), gpu, *map(sum, zip(*best, strict=True))))
    return rows


def with_gpu_code(contents: Contents) -> list[list[Binary]]:
    """The libraries that have some. Alternatives share a list, as a GPU needs only one of them."""
    grouped = {binary for group in contents.alternatives for binary in group}
    slots = [*contents.alternatives, *([it] for it in contents.libraries if it not in grouped)]
    return list(filter(None, ([it for it in slot if it.elf.gpu_code] for slot in slots)))


def _count(
    code: Mapping[Container, int], usable: Mapping[Container, Sequence[Arch]]
) -> tuple[int, int, int]:
    running = sum(number for archs, number in code.items() if usable[archs])
    native = sum(n for archs, n in code.items() if any(not arch.ptx for arch in usable[archs]))
    return native, running - native, sum(code.values())


def _merit(count: tuple[int, int, int]) -> tuple[float, float]:
    native, from_ptx, total = count
    return (native + from_ptx) / total, native / total
