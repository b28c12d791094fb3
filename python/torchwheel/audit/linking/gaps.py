"""What the link check finds, and what that comes to."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torchwheel.wheel.contents import Binary


class Verdict(enum.StrEnum):
    """Whether a wheel links against one torch."""

    LINKS = "links"
    FAILS = "fails"
    UNKNOWN = "unknown"


class GapKind(enum.Enum):
    """What the link check notices. The first three make the verdict `fails`."""

    TORCH_SYMBOL = enum.auto()
    TORCH_LIBRARY = enum.auto()
    NO_FOLDER = enum.auto()
    OTHER_SYMBOL = enum.auto()
    OTHER_LIBRARY = enum.auto()
    ASTRAY = enum.auto()
    DRIVER = enum.auto()
    BORROWED = enum.auto()
    TORCH_PYTHON = enum.auto()
    GPU_TORCH = enum.auto()  # a library of a GPU's torch, where PyPI's cpu build stands in for it


class Gap(NamedTuple):
    """A symbol or library, and the member that wants it."""

    kind: GapKind
    member: str
    name: str


@dataclass(frozen=True)
class Linked:
    """A wheel on one torch. `excused` are the gaps of alternatives that some users would get."""

    gaps: Sequence[Gap]
    excused: Sequence[Gap] = ()
    unused: frozenset[Binary] = frozenset()  # an alternative is loaded in their place

    @property
    def verdict(self) -> Verdict:
        decisive = {GapKind.TORCH_SYMBOL, GapKind.TORCH_LIBRARY, GapKind.NO_FOLDER}
        if decisive & (kinds := {gap.kind for gap in self.gaps}):
            return Verdict.FAILS
        return Verdict.UNKNOWN if GapKind.GPU_TORCH in kinds else Verdict.LINKS
