"""Names for PyTorch's variants and builds."""

import re
from dataclasses import dataclass
from typing import Self

from packaging.version import Version

VARIANT_PATTERN = r"cpu|cu[1-9]\d{2,3}"


@dataclass(frozen=True, order=True)
class Variant:
    """A variant of torch, named as its index is: `cpu`, `cu130`."""

    name: str

    @classmethod
    def for_cuda(cls, version: str | None) -> Self:
        """The variant for a CUDA version such as `13.0.96`, or for None."""
        return cls("cu" + "".join(version.split(".")[:2]) if version else "cpu")

    @property
    def is_supported(self) -> bool:
        """False for what torchwheel can meet but not build for, such as `rocm7.2`."""
        return re.fullmatch(VARIANT_PATTERN, self.name) is not None

    @property
    def cuda(self) -> Version | None:
        """The CUDA version, as major.minor."""
        digits = re.fullmatch(r"cu(\d\d)(\d+)", self.name)
        return Version(f"{digits[1]}.{digits[2]}") if digits else None

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, order=True)
class TorchBuild:
    """One release of torch in one variant: `2.13.0+cu130`."""

    release: Version
    variant: Variant

    def __str__(self) -> str:
        return f"{self.release}+{self.variant}"


def plain_name(distribution: str) -> str:
    """A distribution's name without its `-cpu` or `-cuNNN` ending."""
    return re.sub(rf"[-_.]({VARIANT_PATTERN})$", "", distribution, flags=re.IGNORECASE)
