"""GPU architectures, in the spelling of `TORCH_CUDA_ARCH_LIST`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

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

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}{self.suffix}{'+PTX' if self.ptx else ''}"


def parse_archs(items: Iterable[str]) -> tuple[Arch, ...]:
    """Expand names and lists into sorted, distinct archs. Raises ValueError with advice."""
    words = re.findall(r"[^\s;,]+", " ".join(items))
    archs = {arch for word in words for arch in _one(word)}
    return tuple(sorted(a for a in archs if a.ptx or replace(a, ptx=True) not in archs))


def arch_names() -> dict[Arch, str]:
    """The name, such as Ampere, of each GPU that has one."""
    names = facts.table("arch-names")
    return {arch: name for name, numbers in names.items() for arch in parse_archs(numbers)}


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
        advice = f'write "{Arch(int(sm[1]), int(sm[2]), sm[3], ptx)}"'
    else:
        advice = f'write a number such as "9.0" or "12.0+PTX", or a name: {suggest(stem, names)}'
    raise ValueError(f"{word!r} is not a GPU arch; {advice}")
