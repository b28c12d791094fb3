"""Whose pin it is: the targets that its file, its block, its line and its own name point to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from packaging.version import Version

from torchwheel.plan import Target
from torchwheel.variants import REFERENCE, Platform, Variant
from torchwheel.variants.mentions import variants_meant


@dataclass(frozen=True)
class Ownership:
    """The targets that a pin serves. If it serves none, `words` are what it is for instead.

    `clue` has the words that narrowed it last. They can mean a part of a target that follows PyPI.
    """

    targets: frozenset[str]
    words: tuple[str, ...] = ()
    clue: tuple[str, ...] = field(default=(), compare=False)

    def suits(self, target: Target, release: Version) -> bool:
        """Whether the target's variant of that release is one that the pin may be for."""
        if not (target.follows_pypi and self.clue):
            return True
        return bool(variants_meant([*self.clue], [variant_of(target, release)]))

    def releases(self, target: Target) -> tuple[Version, ...]:
        return tuple(it for it in target.torch if self.suits(target, it)) or target.torch


def variant_of(target: Target, release: Version) -> Variant:
    """On x86_64 if it is built there: a file that is named `cpu` is hardly about Arm's torch."""
    is_elsewhere = target.platforms and REFERENCE.machine not in target.platforms
    platform = Platform.named(target.platforms[0]) if is_elsewhere else REFERENCE
    return target.build_of(release, platform).variant


def claim(
    file: frozenset[str] | None, clues: Iterable[list[str]], targets: Sequence[Target]
) -> Ownership:
    """`file` holds the targets that are known to use the file. `clues` go from far to near.

    Each clue narrows the one before. Where they contradict, the nearer wins, except that nothing
    hands a pin in one target's own file to another target.
    """
    found = Ownership(file if file is not None else frozenset(it.name for it in targets))
    for words in filter(None, clues):
        own = [(it.name, variant_of(it, release)) for it in targets for release in it.torch]
        meant = variants_meant(words, {variant for _, variant in own})
        named = frozenset(name for name, variant in own if variant.name in meant)
        if not named:
            found = Ownership(named, tuple(dict.fromkeys(words)))
        elif found.targets:  # a file for ROCm may well install a CPU torch, of its own choosing
            narrowed = named & found.targets or (found.targets if file else named)
            # `cuda` on a line says less than `cu128` in the file's name.
            is_vaguer = _is_numbered(found.clue) and not _is_numbered(words) and named >= narrowed
            found = Ownership(narrowed, clue=found.clue if is_vaguer else (*dict.fromkeys(words),))
    return found


def _is_numbered(words: Iterable[str]) -> bool:
    return any(map(str.isdigit, "".join(words)))
