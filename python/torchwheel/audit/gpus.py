"""Which GPUs a wheel's kernels run on."""

import enum
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from torchwheel.variants import facts
from torchwheel.variants.archs import Arch, parse_archs
from torchwheel.wheel.contents import Binary
from torchwheel.wheel.fatbin import Container

_ONLY_THEIR_OWN = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1)}  # Jetsons take no other cubin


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


def coverage(libraries: Iterable[Binary]) -> list[Coverage]:
    """A row for each GPU that has a name or that the wheel names. None without GPU code."""
    code: Counter[Container] = Counter()
    for library in libraries:
        code.update(library.elf.gpu_code)
    names = {
        arch: name
        for name, numbers in facts.table("arch-names").items()
        for arch in parse_archs(numbers)
    }
    gpus = {arch for arch, name in names.items() if "Tegra" not in name}
    gpus |= {Arch(arch.major, arch.minor) for archs in code for arch in archs}
    rows = []
    for gpu in sorted(gpus) if code else ():
        ways: Counter[bool | None] = Counter()
        for archs, number in code.items():
            ways[min((arch.ptx for arch in archs if runs_on(arch, gpu)), default=None)] += number
        rows.append(Coverage(names.get(gpu, ""), gpu, ways[False], ways[True], code.total()))
    return rows


def runs_on(code: Arch, gpu: Arch) -> bool:
    built, present = (code.major, code.minor), (gpu.major, gpu.minor)
    if code.ptx and not code.suffix:
        return built <= present
    if code.suffix == "a" or present in _ONLY_THEIR_OWN:
        return built == present
    return code.major == gpu.major and code.minor <= gpu.minor
