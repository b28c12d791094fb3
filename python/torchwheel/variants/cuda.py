"""NVIDIA's GPUs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchwheel.helpers._loader import select_arch
from torchwheel.variants import facts
from torchwheel.variants.accelerator import GIB, Accelerator
from torchwheel.variants.archs import Arch, GpuArch, arch_names, parse_archs
from torchwheel.variants.platforms import Platform


@dataclass(frozen=True)
class Cuda(Accelerator):
    """`version` is a major and a minor. Others' wheels may name the major alone, as in `cu12`."""

    version: Version

    family = "cuda"
    brand = "CUDA"
    pattern = r"cu[1-9]\d1?\d"  # cu1310 is 13.10, while cu1300 and cu1281 hold a patch release
    label = r"cu(?:da)?(?:\d\d\.\d|\d{2,4}x?)"
    version_variable = "cuda"
    runtime_package = r"cuda-toolkit|nvidia-cuda-runtime(-cu\d+)?"
    has_gpu = is_on_pypi = True
    archs_variable = "TORCH_CUDA_ARCH_LIST"
    example_archs = ("9.0", "12.0+PTX")
    source_suffixes = (".cu",)
    hiding_variables = MappingProxyType({"CUDA_VISIBLE_DEVICES": ""})
    compile_memory = 7 * GIB // 2  # nvcc was seen to take 3.1 GB
    # A pattern of those that lead a build to a toolkit.
    toolkit_variables: ClassVar[str] = (
        r"CUDA(CXX|HOSTCXX|_HOME|_PATH|_ROOT|_BIN_PATH|_INC_PATH|_LIB_PATH|_NVCC_EXECUTABLE)"
        r"|CUDA_TOOLKIT_ROOT\w*|CUDAToolkit_ROOT|NVCC_CCBIN|PYTORCH_NVCC"
    )

    @classmethod
    def parse(cls, text: str) -> Self:
        digits = re.sub(r"\D", "", "".join(text.split(".")[:2]))
        return cls(Version(f"{digits[:2]}.{digits[2:]}".rstrip(".")))

    @classmethod
    def parse_archs(cls, items: Iterable[str]) -> tuple[Arch, ...]:
        return parse_archs(items)

    @property
    def variant_name(self) -> str:
        return f"cu{self.version}".replace(".", "")

    @property
    def crosses(self) -> bool:
        """That takes nvcc and the other's libraries as wheels, which PyPI has from 13 on."""
        return self.version >= Version("13")

    @property
    def title(self) -> str:
        return f"CUDA {self.version} ({self.variant_name})"

    @property
    def runtime(self) -> str:
        return f"cuda {self.version.major}"

    def default_archs(self, torch: Sequence[Version], platform: Platform) -> tuple[Arch, ...]:
        machine = platform.machine if platform.machine in facts.table("default-archs") else "x86_64"
        archs = facts.from_version_on(facts.table("default-archs")[machine], self.version)
        further = facts.table("further-archs").get(f"{self.variant_name}-{machine}")
        if further and any(SpecifierSet(further["torch"]).filter(torch, prereleases=True)):
            return parse_archs([*archs, *further["archs"]])
        return parse_archs(archs)

    def build_variables(self, archs: Sequence[GpuArch]) -> dict[str, str]:
        for_cmake = (arch.sm if arch.ptx else f"{arch.sm}-real" for arch in Arch.among(archs))
        return {self.archs_variable: ";".join(map(str, archs)), "CUDAARCHS": ";".join(for_cmake)}

    def is_served_by(self, torchs: Accelerator) -> bool:
        return isinstance(torchs, Cuda) and torchs.version.major == self.version.major

    def is_present(self) -> bool:
        return Path("/dev/nvidiactl").exists()

    def gpu_of(self, reported: Any) -> Arch:  # noqa: ANN401
        return Arch(*reported)

    def gpus(self, code: Iterable[GpuArch]) -> dict[GpuArch, str]:
        names = arch_names()
        gpus = {arch for arch, name in names.items() if "Tegra" not in name}
        gpus |= {Arch(arch.major, arch.minor) for arch in Arch.among(code)}
        return {gpu: names.get(gpu, "") for gpu in sorted(gpus)}

    def runs(self, code: GpuArch, gpu: GpuArch) -> bool:
        """The loader's rule, since that is the one that users meet."""
        if not isinstance(gpu, Arch):
            return False
        cuda = self.version.major, self.version.minor
        return select_arch((gpu.major, gpu.minor), [str(code)], cuda=cuda) is not None
