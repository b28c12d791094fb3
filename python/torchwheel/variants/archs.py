"""GPU architectures: what all have in common, and CUDA's, as `TORCH_CUDA_ARCH_LIST` spells them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from torchwheel.variants import facts
from torchwheel.wording import nearest


class GpuArch:
    """A GPU, or code for it. `str` gives the spelling of the configuration."""

    family: ClassVar[str]  # of its accelerator

    @classmethod
    def among(cls, archs: Iterable["GpuArch"]) -> list[Self]:
        return [arch for arch in archs if isinstance(arch, cls)]

    @staticmethod
    def words(items: Iterable[str]) -> list[str]:
        """An item may itself be a list, as in a variable."""
        return re.findall(r"[^\s;,]+", " ".join(items))

    @property
    def is_intermediate(self) -> bool:
        """Whether the driver has to compile such code first."""
        return False


@dataclass(frozen=True, order=True)
class Arch(GpuArch):
    """A compute capability to compile for. `suffix` is "", "a" (that GPU only) or "f" (family)."""

    major: int
    minor: int
    suffix: str = ""
    ptx: bool = False

    family = "cuda"

    @property
    def is_intermediate(self) -> bool:
        return self.ptx

    @property
    def sm(self) -> str:
        """As nvcc writes it after `sm_`."""
        return f"{self.major}{self.minor}{self.suffix}"

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}{self.suffix}{'+PTX' if self.ptx else ''}"


def parse_archs(items: Iterable[str]) -> tuple[Arch, ...]:
    """Expand names and lists into sorted, distinct archs. Raises ValueError."""
    archs = {arch for word in GpuArch.words(items) for arch in _one(word)}
    return tuple(sorted(a for a in archs if a.ptx or replace(a, ptx=True) not in archs))


def arch_names() -> dict[Arch, str]:
    """The name, such as Ampere, of each GPU that has one."""
    names = facts.table("arch-names")
    return {arch: name for name, numbers in names.items() for arch in parse_archs(numbers)}


def guess_arch(word: str) -> str | None:
    """What a word stands for, in nvcc's spelling, CMake's, or with a slip."""
    stem = re.sub(r"\+?ptx$|\+$|-virtual$", "", word.lower())
    ptx = "+PTX" if stem != word.lower() or stem.startswith("compute") else ""
    number = re.fullmatch(r"(?:sm|compute)?[-_]?([1-9][\d._]*)([af]?)(?:-real)?", stem)
    if not number:
        # What follows a plus must be the same: Maxwell+Tegra is no slip for Ampere+Tegra.
        family, plus, kind = stem.partition("+")
        names = (name.lower().partition("+") for name in facts.table("arch-names"))
        near = nearest(family, [name for name, _, its_kind in names if its_kind == kind])
        return near and f"{near}{plus}{kind}".title() + ptx
    # No GPU that torch runs on is older than 3.0, so `12` is not 1.2.
    parts = re.fullmatch(r"([3-9]|1\d)(?:[._]?(\d))?(?:\.0)?", number[1])
    return parts and f"{parts[1]}.{parts[2] or 0}{number[2]}{ptx}"


def _one(word: str) -> list[Arch]:
    ptx = word.lower().endswith("+ptx")
    stem = word.lower().removesuffix("+ptx")
    if number := re.fullmatch(r"([1-9]\d?)\.(\d)([af]?)", stem):
        return [Arch(int(number[1]), int(number[2]), number[3], ptx)]
    names = {name.lower(): numbers for name, numbers in facts.table("arch-names").items()}
    if stem not in names:
        raise ValueError(f"{word!r} is not a GPU arch")
    *older, newest = parse_archs(names[stem])
    return [*older, replace(newest, ptx=ptx)]
