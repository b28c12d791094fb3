"""Whose pin it is: the targets that its file, its block, its line and its own name point to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torchwheel.plan import Target
from torchwheel.variants.mentions import variants_meant


@dataclass(frozen=True)
class Ownership:
    """The targets that a pin serves. If it serves none, `words` are what it is for instead."""

    targets: frozenset[str]
    words: tuple[str, ...] = ()


def claim(
    file: frozenset[str] | None, clues: Iterable[list[str]], targets: Sequence[Target]
) -> Ownership:
    """`file` holds the targets that are known to use the file. `clues` go from far to near.

    Each clue narrows the one before. Where they contradict, the nearer wins, except that nothing
    hands a pin in one target's own file to another target.
    """
    found = Ownership(file if file is not None else frozenset(it.name for it in targets))
    for words in filter(None, clues):
        variants = variants_meant(words, (target.variant for target in targets))
        named = frozenset(target.name for target in targets if target.variant.name in variants)
        if not named:
            found = Ownership(named, tuple(dict.fromkeys(words)))
        elif found.targets:  # a file for ROCm may well install a CPU torch, of its own choosing
            found = Ownership(named & found.targets or (found.targets if file else named))
    return found
