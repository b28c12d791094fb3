"""What a variant of torch computes on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from packaging.version import Version

from torchwheel.variants.archs import GpuArch
from torchwheel.variants.platforms import PLATFORMS, Platform

GIB = 1 << 30


@dataclass(frozen=True)
class Accelerator:
    """The CPU. Each kind of GPU overrides what differs, in a module of its own."""

    family: ClassVar[str] = "cpu"  # as in pyproject_cpu.toml
    brand: ClassVar[str] = "CPU"
    pattern: ClassVar[str] = "cpu"  # of its variants, as PyTorch's indexes name them
    label: ClassVar[str] = "cpu"  # the same, as loosely as others' wheels spell them
    version_variable: ClassVar[str] = ""  # the one in torch's version.py that names its release
    runtime_package: ClassVar[str] = ""  # a pattern of the requirement of torch that has that too
    has_gpu: ClassVar[bool] = False
    is_on_pypi: ClassVar[bool] = False  # whether PyPI's torch for Linux is of this family
    machines: ClassVar[tuple[str, ...]] = tuple(it.machine for it in PLATFORMS)  # that torch is for
    is_apart: ClassVar[bool] = False  # whether its wheels are of no use on any torch of PyPI's
    is_managed: ClassVar[bool] = True  # whether torchwheel can install its compilers
    archs_variable: ClassVar[str] = ""  # from which torch's own build tools take the archs
    example_archs: ClassVar[tuple[str, ...]] = ()
    source_suffixes: ClassVar[tuple[str, ...]] = ()
    hiding_variables: ClassVar[Mapping[str, str]] = {}  # with which a process sees none
    # The peak of one file that includes torch/extension.h, which is 1.6 GB in g++.
    compile_memory: ClassVar[int] = 2 * GIB

    @classmethod
    def parse(cls, _text: str) -> Self:
        """From a label, or from a release such as `13.0.96`."""
        return cls()

    @classmethod
    def of_torch(cls, values: Mapping[str, str], _label: "Accelerator") -> Self:
        """From the variables in torch's version.py, and the label in its version."""
        return cls.parse(values[cls.version_variable])

    @classmethod
    def parse_archs(cls, _items: Iterable[str]) -> tuple[GpuArch, ...]:
        """Sorted and distinct. Raises ValueError."""
        return ()

    @property
    def variant_name(self) -> str:
        return self.family

    @property
    def crosses(self) -> bool:
        """Whether the managed toolchain can build it for another processor."""
        return self.is_managed

    @property
    def title(self) -> str:
        return "CPU"

    @property
    def runtime(self) -> str:
        """What its libraries need torch to have, as a bundle's chooser spells it."""
        return self.family if self.has_gpu else ""

    def default_archs(self, _torch: Sequence[Version], _platform: Platform) -> tuple[GpuArch, ...]:
        return ()

    def build_variables(self, _archs: Sequence[GpuArch]) -> dict[str, str]:
        return {}

    def is_served_by(self, torchs: "Accelerator") -> bool:
        """Whether a wheel for this accelerator finds its libraries in a torch for that one."""
        return torchs.is_on_pypi or not torchs.has_gpu

    def is_present(self) -> bool:
        """Whether this machine has one, as far as can be told without asking a driver."""
        return True

    def gpu_of(self, _reported: Any) -> GpuArch | None:  # noqa: ANN401
        """From what the smoke test's probe says of the GPU that torch sees."""
        return None

    def has_code_for(self, gpu: GpuArch, archs: Iterable[GpuArch]) -> bool:
        """Whether a wheel that was built for those archs runs on it."""
        return any(self.runs(arch, gpu) for arch in archs)

    def gpus(self, _code: Iterable[GpuArch]) -> dict[GpuArch, str]:
        """The well-known GPUs and those that some code is for, in order, each with its name."""
        return {}

    def runs(self, _code: GpuArch, _gpu: GpuArch) -> bool:
        return False
