"""What a variant of torch computes on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from torchwheel.variants.archs import Arch

GIB = 1 << 30


@dataclass(frozen=True)
class Accelerator:
    """The CPU. Each kind of GPU overrides what differs, in a module of its own."""

    family: ClassVar[str] = "cpu"  # as in pyproject_cpu.toml
    pattern: ClassVar[str] = "cpu"  # of its variants, as PyTorch's indexes name them
    label: ClassVar[str] = "cpu"  # the same, as loosely as others' wheels spell them
    has_gpu: ClassVar[bool] = False
    is_on_pypi: ClassVar[bool] = False  # whether PyPI's torch for Linux is of this family
    source_suffixes: ClassVar[tuple[str, ...]] = ()
    # The peak of one file that includes torch/extension.h, which is 1.6 GB in g++.
    compile_memory: ClassVar[int] = 2 * GIB

    @classmethod
    def from_label(cls, _label: str) -> Self:
        return cls()

    @classmethod
    def from_version_file(cls, _values: Mapping[str, str]) -> Self | None:
        """From the variables of a package's `version.py`, if they name this family."""
        return None

    @classmethod
    def from_requirements(cls, _versions: Mapping[str, str]) -> Self | None:
        """From the versions of the packages that a torch brings, if they give this family away."""
        return None

    @property
    def variant_name(self) -> str:
        return self.family

    @property
    def title(self) -> str:
        return "CPU"

    @property
    def default_archs(self) -> tuple[Arch, ...]:
        return ()

    def build_variables(self, _archs: Sequence[Arch]) -> dict[str, str]:
        return {}

    def is_served_by(self, torchs: "Accelerator") -> bool:
        """Whether a wheel for this accelerator finds its libraries in a torch for that one."""
        return torchs.is_on_pypi or not torchs.has_gpu

    def is_present(self) -> bool:
        """Whether this machine has one, as far as can be told without asking a driver."""
        return True

    def runs(self, _code: Arch, _gpu: Arch) -> bool:
        return False
