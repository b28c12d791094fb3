"""What `init` finds, where it found it, and what it makes of that."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from torchwheel.wording import redact

_LONGEST = 400
T_co = TypeVar("T_co", covariant=True)


class Reach(enum.IntEnum):
    """Whether a line runs, or a condition holds. `min` is "and", and `max` is "or"."""

    NEVER = 0
    MAYBE = 1
    ALWAYS = 2

    @classmethod
    def of(cls, truth: object) -> Self:
        return cls(2 if truth else 0)

    @property
    def opposite(self) -> "Reach":
        return Reach(2 - self)


@dataclass(frozen=True)
class Place:
    """A file, named from the project's folder, and its line if that is known."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Found(Generic[T_co]):
    """Something that a file says, and whether the build gets there."""

    value: T_co
    place: Place
    reach: Reach = Reach.ALWAYS

    @property
    def is_sure(self) -> bool:
        return self.reach is Reach.ALWAYS


def surest(findings: Iterable[Found[T_co]]) -> list[Found[T_co]]:
    """Each value once, by the first of its surest findings."""
    best: dict[T_co, Found[T_co]] = {}
    for found in findings:
        if found.value not in best or found.reach > best[found.value].reach:
            best[found.value] = found
    return list(best.values())


@dataclass(frozen=True)
class Setting:
    """A key under its comments. Without a key it is a remark; if not live, it is commented out."""

    comments: tuple[str, ...]
    key: str = ""
    value: object = None
    is_live: bool = True


@dataclass(frozen=True)
class Caution:
    """What is likely to fail, and that no guess can mend."""

    place: Place
    problem: str
    fix: str

    def describe(self) -> str:
        return f"warning: {one_line(f'{self.place} {self.problem}')}\n  fix:   {one_line(self.fix)}"


def one_line(text: str) -> str:
    """A project's text must not end a comment, steer a terminal or give a password away."""
    escaped = (it if it.isprintable() else ascii(it)[1:-1] for it in redact(text[:_LONGEST]))
    return "".join(escaped)
