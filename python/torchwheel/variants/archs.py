"""GPU architectures, in the spelling of `TORCH_CUDA_ARCH_LIST`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from packaging.version import Version

from torchwheel.variants import facts
from torchwheel.wording import suggest


@dataclass(frozen=True, order=True)
class Arch:
    """A compute capability to compile for. `suffix` is "", "a" (that GPU only) or "f" (family)."""

    major: int
    minor: int
    suffix: str = ""
    ptx: bool = False

    @property
    def sm(self) -> str:
        """As nvcc writes it after `sm_`."""
        return f"{self.major}{self.minor}{self.suffix}"

    @property
    def cmake(self) -> str:
        """As `CMAKE_CUDA_ARCHITECTURES` writes it."""
        return self.sm if self.ptx else f"{self.sm}-real"

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}{self.suffix}{'+PTX' * self.ptx}"


def parse_archs(items: Iterable[str]) -> tuple[Arch, ...]:
    """Expand names and lists into sorted, distinct archs. Raises ValueError with advice."""
    archs = {
        arch for item in items for word in re.findall(r"[^\s;,]+", item) for arch in _one(word)
    }
    return tuple(sorted(a for a in archs if a.ptx or replace(a, ptx=True) not in archs))


def default_archs(cuda: Version) -> tuple[Arch, ...]:
    return parse_archs(facts.for_version("default-archs", cuda))


def _one(word: str) -> list[Arch]:
    ptx = word.lower().endswith("+ptx")
    stem = word.lower().removesuffix("+ptx")
    if number := re.fullmatch(r"([1-9]\d?)\.(\d)([af]?)", stem):
        return [Arch(int(number[1]), int(number[2]), number[3], ptx)]
    names = {name.lower(): numbers for name, numbers in facts.table("arch-names").items()}
    if stem in names:
        *older, newest = parse_archs(names[stem])
        return [*older, replace(newest, ptx=ptx)]
    if sm := re.fullmatch(r"(?:sm_?|compute_)?([1-9]\d?)(\d)([af]?)", stem):
        advice = f'write "{sm[1]}.{sm[2]}{sm[3]}{"+PTX" * ptx}"'
    else:
        advice = f'write a number such as "9.0" or "12.0+PTX", or a name: {suggest(stem, names)}'
    raise ValueError(f"{word!r} is not a GPU arch; {advice}")
