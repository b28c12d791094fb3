"""What the link check finds, and what that comes to."""

import enum
from collections.abc import Iterable
from typing import NamedTuple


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
    PASSED_OVER = enum.auto()  # the member is not loaded, as an alternative is


class Gap(NamedTuple):
    """A symbol or library, and the member that wants it."""

    kind: GapKind
    member: str
    name: str
    is_excused: bool = False  # an alternative to that member loads, but is for other machines


def verdict_of(gaps: Iterable[Gap]) -> Verdict:
    decisive = {GapKind.TORCH_SYMBOL, GapKind.TORCH_LIBRARY, GapKind.NO_FOLDER}
    does_fail = any(gap.kind in decisive and not gap.is_excused for gap in gaps)
    return Verdict.FAILS if does_fail else Verdict.LINKS
