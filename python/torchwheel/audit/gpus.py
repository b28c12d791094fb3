"""Which GPUs a wheel's kernels run on."""

import enum
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from torchwheel.variants import Accelerator, Cuda, GpuArch, Rocm
from torchwheel.wheel.contents import Binary, Contents
from torchwheel.wheel.gpu_code import Container, family_of

Code = Mapping[Container, int]


class Extent(enum.StrEnum):
    """How much of a wheel runs on a GPU. A static index stores the values."""

    NATIVE = "native"
    PTX = "ptx"
    PARTIAL = "partial"
    NONE = "none"


@dataclass(frozen=True)
class Coverage:
    """How many of the wheel's `total` groups of kernels one GPU runs as they are, and from PTX.

    For AMD's GPUs, SPIR-V takes the place of PTX.
    """

    name: str
    arch: GpuArch
    native: int
    from_ptx: int
    total: int

    @property
    def extent(self) -> Extent:
        if self.native + self.from_ptx == self.total:
            return Extent.PTX if self.from_ptx else Extent.NATIVE
        return Extent.PARTIAL if self.native + self.from_ptx else Extent.NONE


def coverage(contents: Contents, spare: Collection[Binary] = ()) -> list[Coverage]:
    """A row for each GPU that has a name or that the wheel names, of each kind that it serves."""
    claimed = contents.variant.accelerator if contents.variant else None
    # Of a wheel that names no CUDA, the strictest rules are asked.
    cuda = claimed if isinstance(claimed, Cuda) else Cuda(Version("0"))
    return [row for kind in (cuda, Rocm()) for row in _rows(kind, contents, spare)]


def _rows(kind: Accelerator, contents: Contents, spare: Collection[Binary]) -> Iterator[Coverage]:
    if not (slots := with_gpu_code(contents, spare, kind.family)):
        return
    containers = {archs for slot in slots for code in slot.values() for archs in code}
    for gpu, name in kind.gpus({arch for archs in containers for arch in archs}).items():
        usable = {archs: [it for it in archs if kind.runs(it, gpu)] for archs in containers}
        best = [max((_count(it, usable) for it in slot.values()), key=_merit) for slot in slots]
        yield Coverage(name, gpu, *map(sum, zip(*best, strict=True)))


def with_gpu_code(
    contents: Contents, spare: Collection[Binary], family: str
) -> list[dict[Binary, Code]]:
    """Each library's code for that family. Alternatives stand together, as a GPU needs only one."""

    def code_of(binary: Binary) -> Code:
        return {it: n for it, n in binary.native.gpu_code.items() if family_of(it) == family}

    grouped = {binary for group in contents.alternatives for binary in group}
    slots = [*contents.alternatives, *([it] for it in contents.libraries if it not in grouped)]
    loaded = ({it: code_of(it) for it in slot if code_of(it) and it not in spare} for slot in slots)
    return list(filter(None, loaded))


def _count(code: Code, usable: Mapping[Container, Sequence[GpuArch]]) -> tuple[int, int, int]:
    running = sum(number for archs, number in code.items() if usable[archs])
    native = sum(
        n for archs, n in code.items() if any(not it.is_intermediate for it in usable[archs])
    )
    return native, running - native, sum(code.values())


def _merit(count: tuple[int, int, int]) -> tuple[float, float]:
    native, from_ptx, total = count
    return (native + from_ptx) / total, native / total
