"""AMD's GPUs, and their archs in the spelling of `PYTORCH_ROCM_ARCH`."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self

from packaging.version import Version

from torchwheel.helpers._loader import GFX_GENERICS, gfx_runs
from torchwheel.variants import facts
from torchwheel.variants.accelerator import GIB, Accelerator
from torchwheel.variants.archs import GpuArch
from torchwheel.variants.platforms import X86_64, Platform

_SPIRV = "amdgcnspirv"
_PROCESSOR = rf"gfx(?:[6-9]|1\d)\d[\da-f]|gfx\d\d?(?:-\d)?-generic|{_SPIRV}"


@dataclass(frozen=True)
class GfxArch(GpuArch):
    """What LLVM calls a target ID: a processor, and the modes that its code is bound to."""

    processor: str
    features: tuple[str, ...] = ()  # such as `xnack-`, in order

    family = "rocm"

    @classmethod
    def parse(cls, word: str) -> Self:
        """Raises ValueError."""
        processor, *features = word.lower().split(":")
        names = {it[:-1] for it in features if re.fullmatch(r"(xnack|sramecc)[+-]", it)}
        if not re.fullmatch(_PROCESSOR, processor) or len(names) != len(features):
            raise ValueError(f"{word!r} is not an arch of AMD's GPUs")
        return cls(processor, tuple(sorted(features)))

    @property
    def is_intermediate(self) -> bool:
        return self.processor == _SPIRV

    @property
    def modes(self) -> list[str]:
        """The names of its features."""
        return [feature[:-1] for feature in self.features]

    @property
    def processors(self) -> list[str]:
        """Those that a generic target stands for, or else its own."""
        return GFX_GENERICS.get(self.processor, self.processor).split()

    def __lt__(self, other: Self) -> bool:
        return self._place < other._place

    @property
    def _place(self) -> tuple[int, str]:
        return len(self.processor), str(self)  # gfx942 is older than gfx1030

    def __str__(self) -> str:
        return ":".join([self.processor, *self.features])


def guess_gfx(word: str) -> str | None:
    """What a product's name, or a number without its `gfx`, stands for."""
    product = re.sub(r"(?<=\d)[xa]$", "", word.lower())  # the MI300X and the MI300A are alike
    spelled = facts.table("rocm")["products"].get(product) or re.sub(
        r"^(gfx[-_]?)?", "gfx", word.lower()
    )
    return spelled if re.fullmatch(_PROCESSOR, spelled) else None


@dataclass(frozen=True)
class Rocm(Accelerator):
    """Others' wheels may name only the major `version`, or none."""

    version: Version | None = None

    family = "rocm"
    brand = "ROCm"
    pattern = r"rocm[1-9]\d?(?:\.(?:0|[1-9]\d?)){1,2}"
    label = r"rocm(?:\d+(?:[-_.]\d{1,2}(?!\d)){0,2})?"
    version_variable = "hip"
    has_gpu = is_apart = True
    machines = (X86_64.machine,)
    is_managed = False
    archs_variable = "PYTORCH_ROCM_ARCH"
    example_archs = ("gfx942", "gfx90a:xnack-", "gfx11-generic")
    source_suffixes = (".hip", ".cu")  # torch translates CUDA's
    # Some runtimes take an empty list for none given, and no GPU has this number.
    hiding_variables = MappingProxyType({"HIP_VISIBLE_DEVICES": "-1", "CUDA_VISIBLE_DEVICES": "-1"})
    compile_memory = 7 * GIB // 2  # as for nvcc
    toolkit_variables: ClassVar[str] = (
        r"ROCM_(HOME|PATH|ROOT|DIR)|HIP(CXX|_PATH|_HOME|_ROOT_DIR|_CLANG_PATH|_DEVICE_LIB_PATH)"
    )

    @classmethod
    def parse(cls, text: str) -> Self:
        numbers = re.findall(r"\d{1,9}", text)[:3]
        if len(numbers) == 1 and len(digits := numbers[0]) > 1:
            # `rocm64` is 6.4, while `rocm714` is 7.14 to some and 7.1.4 to others.
            major = digits[: 2 if digits[0] == "1" else 1]
            numbers = [major, digits[-1]] if len(digits) == len(major) + 1 else [major]
        return cls(Version(".".join(numbers)) if numbers else None)

    @classmethod
    def of_torch(cls, values: Mapping[str, str], label: Accelerator) -> Self:
        """HIP's version is not ROCm's: ROCm 10 has HIP 7. Only newer torches note both."""
        noted = cls.parse(".".join(values.get("rocm", values["hip"]).split(".")[:2]))
        if not (isinstance(label, cls) and label.version and noted.version):
            return noted
        if "rocm" in values:
            return label if label.version.release[:2] == noted.version.release else noted
        return label if label.hip_major == noted.hip_major else noted

    @classmethod
    def parse_archs(cls, items: Iterable[str]) -> tuple[GfxArch, ...]:
        archs = sorted({*map(GfxArch.parse, GpuArch.words(items))})
        for one, other in itertools.combinations(archs, 2):
            if one.processor == other.processor and one.modes != other.modes:
                raise ValueError(
                    f"clang cannot compile for both {one} and {other}; keep one, or name the same "
                    "features in each"
                )
        return tuple(archs)

    @property
    def hip_major(self) -> int | None:
        """The number in the name of libamdhip64."""
        return min(self.version.major, facts.table("rocm")["last-hip"]) if self.version else None

    @property
    def variant_name(self) -> str:
        return f"rocm{self.version or ''}"

    @property
    def title(self) -> str:
        return f"ROCm {self.version} ({self.variant_name})" if self.version else "ROCm"

    @property
    def runtime(self) -> str:
        return f"hip {self.hip_major}"

    def default_archs(self, _torch: Sequence[Version], _platform: Platform) -> tuple[GfxArch, ...]:
        rows = facts.table("rocm")["default-archs"]
        return self.parse_archs(facts.from_version_on(rows, self.version or Version("0")))

    def build_variables(self, archs: Sequence[GpuArch]) -> dict[str, str]:
        return {self.archs_variable: ";".join(map(str, archs))}

    def is_served_by(self, torchs: Accelerator) -> bool:
        return isinstance(torchs, Rocm) and self.hip_major in {None, torchs.hip_major}

    def is_present(self) -> bool:
        return Path("/dev/kfd").exists()

    def gpu_of(self, reported: Any) -> GfxArch:  # noqa: ANN401
        processor, *features = str(reported).split(":")
        return GfxArch(processor, tuple(sorted(features)))

    def gpus(self, code: Iterable[GpuArch]) -> dict[GpuArch, str]:
        names = facts.table("rocm")["names"]
        own = [arch for arch in GfxArch.among(code) if not arch.is_intermediate]
        gpus = {GfxArch(name) for name in names}
        for arch in own:
            for gpu in map(GfxArch, arch.processors):
                is_served = any(self.runs(it, gpu) for it in own)
                gpus |= {gpu} if is_served else {gpu, GfxArch(gpu.processor, arch.features)}
        return {gpu: names.get(gpu.processor, "") for gpu in sorted(gpus)}

    def runs(self, code: GpuArch, gpu: GpuArch) -> bool:
        """The loader's rule, since that is the one that users meet."""
        return code.family == gpu.family == self.family and gfx_runs(str(code), str(gpu))
