"""Which GPUs a wheel's kernels run on."""

import enum
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from torchwheel.variants import Accelerator, Cuda, GpuArch, Rocm
from torchwheel.wheel.contents import Binary, Contents
from torchwheel.wheel.gpu_code import Container, family_of

Code = Mapping[Container, int]
# For each build of torch, what the wheel is there, and the libraries that are not loaded.
Builds = Mapping[str, tuple[Contents, Collection[Binary]]]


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
    only_with: tuple[str, ...] = ()  # a bundle's builds that run whole there, if others do not

    @property
    def extent(self) -> Extent:
        if self.native + self.from_ptx == self.total:
            return Extent.PTX if self.from_ptx else Extent.NATIVE
        return Extent.PARTIAL if self.native + self.from_ptx else Extent.NONE


def coverage(contents: Contents, spare: Collection[Binary] = ()) -> list[Coverage]:
    """A row for each GPU that has a name or that the wheel names, of each kind that it serves."""
    builds = contents.bundle.builds if contents.bundle else ()
    return least_coverage(
        {str(it): (contents.for_torch(it), ()) for it in builds} or {"": (contents, spare)}
    )


def least_coverage(builds: Builds) -> list[Coverage]:
    """A user may have any of them, so each GPU gets the row of the one that serves it worst."""
    return [row for kind in (Cuda(Version("0")), Rocm()) for row in _rows(kind, builds)]


def _rows(kind: Accelerator, builds: Builds) -> Iterator[Coverage]:
    every = {torch: with_gpu_code(*build, kind.family) for torch, build in builds.items()}
    if not (having := {torch: slots for torch, slots in every.items() if slots}):
        return
    codes = (code for slots in having.values() for slot in slots for code in slot.values())
    containers = {archs for code in codes for archs in code}
    for gpu, name in kind.gpus({arch for archs in containers for arch in archs}).items():
        counts = {}
        for torch, slots in having.items():
            runs = _as_claimed(kind, builds[torch][0]).runs
            usable = {archs: [it for it in archs if runs(it, gpu)] for archs in containers}
            best = [max((_count(it, usable) for it in slot.values()), key=_merit) for slot in slots]
            native, from_ptx, total = map(sum, zip(*best, strict=True))
            counts[torch] = native, from_ptx, total
        whole = tuple(torch for torch, count in counts.items() if _merit(count)[0] == 1)
        only_with = whole if len(whole) < len(counts) else ()
        yield Coverage(name, gpu, *min(counts.values(), key=_merit), only_with)


def _as_claimed(kind: Accelerator, contents: Contents) -> Accelerator:
    """Of a wheel that names no CUDA, the strictest rules are asked."""
    claimed = contents.variant.accelerator if isinstance(kind, Cuda) and contents.variant else None
    return claimed if isinstance(claimed, Cuda) else kind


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
