"""Intel's GPUs, and their archs in the spelling of `TORCH_XPU_ARCH_LIST`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

from torchwheel.variants import facts
from torchwheel.variants.accelerator import GIB, Accelerator
from torchwheel.variants.archs import GpuArch
from torchwheel.variants.platforms import X86_64


@dataclass(frozen=True, order=True)
class XpuArch(GpuArch):
    """A device to compile for ahead of time. The driver compiles SPIR-V for any other."""

    device: str

    family = "xpu"

    def __str__(self) -> str:
        return self.device


@dataclass(frozen=True)
class Xpu(Accelerator):
    """PyTorch has one index for it, whatever the release of oneAPI."""

    family = pattern = label = version_variable = "xpu"
    brand = "XPU"
    has_gpu = is_apart = True
    machines = (X86_64.machine,)
    is_managed = False
    archs_variable = "TORCH_XPU_ARCH_LIST"
    example_archs = ("pvc", "bmg", "lnl-m")
    source_suffixes = (".sycl",)
    hiding_variables = MappingProxyType({"ONEAPI_DEVICE_SELECTOR": "*:cpu"})
    compile_memory = 7 * GIB // 2  # as for nvcc

    @classmethod
    def parse_archs(cls, items: Iterable[str]) -> tuple[XpuArch, ...]:
        words, stems = GpuArch.words(items), "|".join(facts.table("xpu")["devices"])
        device = re.compile(rf"({stems})([-_][a-z\d]+)*|[1-9]\d\.\d+\.[1-9]\d*", re.IGNORECASE)
        if wrong := [word for word in words if not device.fullmatch(word)]:
            raise ValueError(f"{wrong[0]!r} is not an arch of Intel's GPUs")
        return tuple(sorted({XpuArch(word.lower()) for word in words}))

    @property
    def title(self) -> str:
        return "Intel GPUs (xpu)"

    def build_variables(self, archs: Sequence[GpuArch]) -> dict[str, str]:
        """Without a list, torch takes its own, which it knows with no GPU at hand."""
        return {self.archs_variable: ",".join(map(str, archs))} if archs else {}

    def is_served_by(self, torchs: Accelerator) -> bool:
        return isinstance(torchs, Xpu)

    def is_present(self) -> bool:
        vendors = Path("/sys/class/drm").glob("renderD*/device/vendor")
        return any(it.read_text(encoding="ascii").strip() == "0x8086" for it in vendors)

    def gpu_of(self, reported: Any) -> XpuArch:  # noqa: ANN401
        return XpuArch(str(reported))

    def has_code_for(self, _gpu: GpuArch, _archs: Iterable[GpuArch]) -> bool:
        """Torch's build tools add SPIR-V, whatever the archs."""
        return True
