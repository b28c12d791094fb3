"""Of libraries that are alternatives, those that count on one torch.

The package is taken to find one that loads, if there is one. Whatever is wrong with the others
then hurts only the users that they are for, and only if the package has no fallback.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from torchwheel.audit.gaps import Gap, GapKind
from torchwheel.audit.scopes import Scope
from torchwheel.wheel.alternatives import Purpose
from torchwheel.wheel.contents import Binary

Group = Mapping[Binary, Purpose]

_GRAVITY = {
    GapKind.OTHER_LIBRARY: 1,
    GapKind.OTHER_SYMBOL: 1,
    GapKind.TORCH_LIBRARY: 2,
    GapKind.TORCH_SYMBOL: 2,
}


def settle(gaps: Mapping[Scope, Sequence[Gap]], groups: Iterable[Group], family: str) -> list[Gap]:
    """Only the gaps that matter. `family` is that of the torch's accelerator."""
    own = {scope.binary: found for scope, found in gaps.items()}
    brings = {scope.binary: scope.brings & own.keys() for scope in gaps}

    def gravity(binary: Binary) -> int:
        return max((_GRAVITY.get(g.kind, 0) for it in brings[binary] for g in own[it]), default=0)

    chosen: set[Binary] = set()
    passed_over: set[Binary] = set()
    unserved: set[Binary] = set()
    for group in groups:
        present = {binary: purpose for binary, purpose in group.items() if binary in own}
        for pool in _pools(present, family):
            least = min(map(gravity, pool))
            chosen |= (best := {binary for binary in pool if gravity(binary) == least})
            served = {_audience(pool[binary], family) for binary in best}
            unserved |= {it for it in pool if _audience(pool[it], family) not in served}
        passed_over |= present.keys() - chosen

    def with_needs(binaries: Iterable[Binary]) -> set[Binary]:
        return set().union(*(brings[binary] for binary in binaries))

    counted = with_needs(chosen | (own.keys() - with_needs(passed_over)))
    excused = with_needs(unserved) - counted
    settled: list[Gap] = []
    for binary, found in own.items():
        settled += found if binary in counted else [Gap(GapKind.PASSED_OVER, binary.member, "")]
        if binary in excused:
            settled += [gap._replace(is_excused=True) for gap in found if gap.kind in _GRAVITY]
    return settled


def _pools(group: Group, family: str) -> Iterable[Group]:
    """One of each pool has to load.

    A package that has a library for each CUDA version expects to lack one at times. One that has a
    plain `_cuda.so` loads it on any CUDA torch, as it does one that is named for this release.
    """
    group = {binary: purpose for binary, purpose in group.items() if binary.release} or group
    fitting = {
        it: purpose for it, purpose in group.items() if purpose.family in {"", "cpu", family}
    }
    pools: defaultdict[bool, dict[Binary, Purpose]] = defaultdict(dict)
    for binary, purpose in (fitting or group).items():
        is_always_taken = purpose.family == family != "cpu" and not purpose.is_versioned
        pools[is_always_taken][binary] = purpose
    return pools.values()


def _audience(purpose: Purpose, family: str) -> tuple[str, str]:
    """A library that names no accelerator is for the torch's own."""
    return purpose.family or family, purpose.machine
