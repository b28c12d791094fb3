"""Of libraries that are alternatives, those that count on one torch.

The package is taken to find one that loads, if there is one. Whatever is wrong with the others
then hurts only the users that they are for, and only if the package has no fallback.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from torchwheel.audit.linking.gaps import Gap, GapKind, Linked
from torchwheel.wheel.alternatives import Purpose
from torchwheel.wheel.contents import Binary

Group = Mapping[Binary, Purpose]

_GRAVITY = {
    GapKind.OTHER_LIBRARY: 1,
    GapKind.OTHER_SYMBOL: 1,
    GapKind.TORCH_LIBRARY: 2,
    GapKind.TORCH_SYMBOL: 2,
}


@dataclass(frozen=True)
class Chooser:
    """`brings` has what opening each library loads. `family` is the torch's accelerator's."""

    gaps: Mapping[Binary, Sequence[Gap]]
    brings: Mapping[Binary, Iterable[Binary]]
    family: str

    def settle(self, groups: Iterable[Group]) -> Linked:
        chosen: set[Binary] = set()
        unserved: set[Binary] = set()
        members: set[Binary] = set()
        for group in groups:
            present = {binary: purpose for binary, purpose in group.items() if binary in self.gaps}
            members.update(present)
            for pool in filter(None, self._pools(present)):
                least = min(map(self._gravity, pool))
                best = [binary for binary in pool if self._gravity(binary) == least]
                served = {self._audience(pool[binary]) for binary in best}
                chosen.update(best)
                unserved.update(it for it in pool if self._audience(pool[it]) not in served)
        others = self.gaps.keys() - self._with_needs(members - chosen)
        counted = self._with_needs(chosen | others)
        return Linked(
            self._gaps_of(counted),
            [
                it
                for it in self._gaps_of(self._with_needs(unserved) - counted)
                if it.kind in _GRAVITY
            ],
            frozenset(self.gaps.keys() - counted),
        )

    def _pools(self, group: Group) -> Iterator[Group]:
        """One of each pool has to load."""
        # One that has no word in its name may be the core that the others add to. It is taken for
        # an alternative only if all that it lacks is what another build of torch would bring.
        for_release = {binary: purpose for binary, purpose in group.items() if binary.release}
        excusable = {GapKind.TORCH_LIBRARY, *([GapKind.TORCH_SYMBOL] if for_release else [])}
        for binary, purpose in group.items():
            if purpose.is_plain and not self._kinds(binary) <= excusable:
                yield {binary: purpose}
        group = for_release or group
        fitting = {it: group[it] for it in group if group[it].family in {"", "cpu", self.family}}
        # A package with a library for each CUDA version expects to lack one at times. One with a
        # plain `_cuda.so` loads it on any CUDA torch.
        taken = {it: purpose for it, purpose in fitting.items() if self._is_always_taken(purpose)}
        yield taken
        yield {it: purpose for it, purpose in (fitting or group).items() if it not in taken}

    def _is_always_taken(self, purpose: Purpose) -> bool:
        return self.family != "cpu" and purpose.family == self.family and not purpose.is_versioned

    def _audience(self, purpose: Purpose) -> tuple[str, str]:
        """A library that names no accelerator is for the torch's own."""
        return purpose.family or self.family, purpose.machine

    def _kinds(self, binary: Binary) -> set[GapKind]:
        needs = self._with_needs([binary])
        return {gap.kind for it in needs for gap in self.gaps[it] if gap.kind in _GRAVITY}

    def _gravity(self, binary: Binary) -> int:
        return max((_GRAVITY[kind] for kind in self._kinds(binary)), default=0)

    def _with_needs(self, binaries: Iterable[Binary]) -> set[Binary]:
        return {it for binary in binaries for it in self.brings[binary] if it in self.gaps}

    def _gaps_of(self, binaries: set[Binary]) -> list[Gap]:
        return [gap for binary, gaps in self.gaps.items() if binary in binaries for gap in gaps]
