"""Where the compiler of each accelerator puts its code in a library."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from torchwheel.variants import GpuArch
from torchwheel.wheel import fatbin, offload
from torchwheel.wheel.image import Image

# The archs that a group of kernels, which is one source file's, was compiled for.
Container = frozenset[GpuArch]

# ELF files that are GPU code alone.
FAMILY_OF_MACHINE = {fatbin.CUBIN_MACHINE: "cuda", offload.CODE_OBJECT_MACHINE: "rocm"}
# Sections that show code whose archs are not read: SYCL's images, and ROCm's in a file apart.
_UNREAD = {b".tgtimg": "xpu", b".rocm_kpack_ref": "rocm"}
_REACH_THE_DRIVER = ("cu", "dlsym")


class Span(Protocol):
    """A section's place in its file."""

    @property
    def offset(self) -> int: ...
    @property
    def size(self) -> int: ...


Named = Callable[[bytes], Span | None]


def read_gpu_code(image: Image, named: Named, imports: Iterable[str]) -> Mapping[Container, int]:
    """How many groups of kernels have each set of archs."""
    found: Counter[Container] = Counter()
    if section := named(fatbin.SECTION):
        found.update(fatbin.read_fatbin(image, section.offset, section.size))
    elif any(name.startswith(_REACH_THE_DRIVER) for name in imports):
        data = filter(None, map(named, (b".rodata", b".data")))
        found.update(fatbin.read_embedded(image, [(it.offset, it.size) for it in data]))
    if (section := named(offload.SECTION)) and "rocm" not in unread_families(named):
        found.update(offload.read_bundles(image, section.offset, section.size))
    return found


def unread_families(named: Named) -> frozenset[str]:
    return frozenset(family for name, family in _UNREAD.items() if named(name))


def family_of(container: Container) -> str:
    return next(iter(container)).family
