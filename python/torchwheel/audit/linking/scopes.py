"""The half of the link check that no torch changes: how a wheel's libraries find each other."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from torchwheel.audit.linking import policy, symbols
from torchwheel.audit.linking.loaders import LOADERS, Load
from torchwheel.variants.platforms import System
from torchwheel.wheel.contents import Binary
from torchwheel.wheel.native import Needed, as_exported

_MOST_FORWARDS = 200  # for one name


@dataclass(frozen=True, eq=False)
class Scope:
    """What one library still needs once the wheel, the system and Python have given their part."""

    binary: Binary
    brings: frozenset[Binary]  # itself, and those of the wheel that opening it loads
    needs: tuple[str, ...]  # the libraries that it names itself, and that the wheel lacks
    astray: tuple[str, ...]  # those that the wheel has, where the loader does not look
    outside: frozenset[str]  # every library from outside that is loaded along with it
    imports: Mapping[str, Needed | None]
    # Where an import names its library: those that name one of the wheel's, which lacks them.
    unmet: tuple[str, ...] = ()


def read_scopes(libraries: Sequence[Binary], system: System) -> list[Scope]:
    """A library may be opened by itself or come in with another, and either way will do."""
    wheel = _Wheel(libraries, system)
    return [wheel.scope(binary) for binary in libraries]


class _Wheel:
    def __init__(self, libraries: Sequence[Binary], system: System) -> None:
        self._system, self._loader = system, LOADERS[system](libraries)
        self._own = {root: self._loader.load(root) for root in libraries}
        self._loads: defaultdict[Binary, list[Load]] = defaultdict(list)
        self._found: dict[tuple[Binary, str], Binary] = {}
        self._in_torch: dict[tuple[Binary, str], str] = {}
        for load in self._own.values():
            self._found |= load.found
            self._in_torch |= load.in_torch
            for binary in load.binaries:
                self._loads[binary].append(load)

    def scope(self, binary: Binary) -> Scope:
        loads, native = self._loads[binary], binary.native
        imports = {
            name: needed
            for name, needed in native.imports.items()
            if not (needed and self._is_given(needed.library)) and not symbols.PYTHON.match(name)
        }
        named = {} if self._system is System.LINUX else {n: it for n, it in imports.items() if it}
        imports = {name: needed for name, needed in imports.items() if name not in named}
        for sibling in set().union(*(load.binaries for load in loads)):
            imports = {n: it for n, it in imports.items() if n not in sibling.native.exports}
        outside, unmet = self._bind(binary, named)
        unfound = [
            name
            for name in native.needed
            if (binary, name) not in self._found and name not in native.optional
        ]
        astray = [name for name in unfound if self._loader.anywhere(binary, name)]
        return Scope(
            binary,
            brings=frozenset(self._own[binary].binaries),
            needs=tuple(self._outside(binary, name) for name in unfound if name not in astray),
            astray=tuple(astray),
            outside=frozenset().union(*(load.outside for load in loads)),
            imports=imports | outside,
            unmet=unmet,
        )

    def _bind(
        self, binary: Binary, imports: Mapping[str, Needed]
    ) -> tuple[dict[str, Needed | None], tuple[str, ...]]:
        """Of imports that name their library: those that lead out of the wheel, and nowhere."""
        outside, unmet = {}, []
        for name, needed in imports.items():
            ends = [*self._ends(binary, needed.library, name, set())]
            if not ends:
                unmet.append(name)
            elif all(end and not self._is_given(end[0]) for end in ends):
                (library, there), *others = filter(None, ends)
                outside[there] = None if others else Needed(library)
        return outside, tuple(unmet)

    def _ends(
        self, binary: Binary, library: str, name: str, seen: set[tuple[Binary, str]]
    ) -> Iterator[tuple[str, str] | None]:
        """Each library outside that an import may come from, with its name there.

        None stands for a definition in the wheel.
        """
        sibling = self._found.get((binary, library)) or self._loader.anywhere(binary, library)
        if not sibling:
            yield self._outside(binary, library), name
        elif (sibling, name) not in seen and len(seen) < _MOST_FORWARDS:
            seen.add((sibling, name))
            if target := sibling.native.forwards.get(as_exported(name)):
                yield from self._ends(sibling, *target, seen)
            elif as_exported(name) in sibling.native.exports:
                yield None
            else:
                for other in sibling.native.reexported:
                    yield from self._ends(sibling, other, name, seen)

    def _outside(self, binary: Binary, library: str) -> str:
        return self._in_torch.get((binary, library), library)

    def _is_given(self, library: str) -> bool:
        return policy.is_of_system(library, self._system)
