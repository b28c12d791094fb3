"""The half of the link check that no torch changes: how a wheel's libraries find each other."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from torchwheel.audit import policy, symbols
from torchwheel.wheel.contents import Binary
from torchwheel.wheel.elf import Needed

_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")


@dataclass(frozen=True, eq=False)
class Scope:
    """What one library still needs once the wheel, the system and Python have given their part."""

    binary: Binary
    brings: frozenset[Binary]  # itself, and those of the wheel that opening it loads
    needs: tuple[str, ...]  # its own DT_NEEDED that the wheel lacks
    astray: tuple[str, ...]  # its own DT_NEEDED that the wheel has, where no RPATH leads
    outside: frozenset[str]  # every library from outside that is loaded along with it
    imports: Mapping[str, Needed | None]


@dataclass
class _Load:
    """One `dlopen`. `found` has the DT_NEEDED entries that the loader would find in the wheel."""

    binaries: set[Binary]
    outside: set[str] = field(default_factory=set)
    found: set[tuple[Binary, str]] = field(default_factory=set)


def read_scopes(libraries: Sequence[Binary]) -> list[Scope]:
    """A library may be opened by itself or come in with another, and either way will do."""
    finder = _Finder(libraries)
    loads = defaultdict(list)
    own = {root: finder.load(root) for root in libraries}
    for load in own.values():
        for binary in load.binaries:
            loads[binary].append(load)
    return [_scope(binary, own[binary], loads[binary], finder) for binary in libraries]


def search_folders(binary: Binary, entries: Iterable[str]) -> list[str]:
    """Those RPATH entries that hold on any machine, as paths from site-packages."""
    origin = str(binary.path.parent)
    anchors = ((entry, _ORIGIN.match(entry)) for entry in entries)
    return [posixpath.normpath(origin + entry[found.end() :]) for entry, found in anchors if found]


def is_portable(entry: str) -> bool:
    return _ORIGIN.match(entry) is not None


def _scope(binary: Binary, own: _Load, loads: list[_Load], finder: "_Finder") -> Scope:
    imports = {
        name: version
        for name, version in binary.elf.imports.items()
        if not (version and version.library in policy.system_libraries())
        and not symbols.PYTHON.match(name)
    }
    for sibling in set().union(*(load.binaries for load in loads)):
        imports = {name: v for name, v in imports.items() if name not in sibling.elf.exports}
    unfound = [n for n in binary.elf.needed if not any((binary, n) in it.found for it in loads)]
    return Scope(
        binary,
        brings=frozenset(own.binaries),
        needs=tuple(name for name in unfound if not finder.anywhere(binary, name)),
        astray=tuple(name for name in unfound if finder.anywhere(binary, name)),
        outside=frozenset().union(*(load.outside for load in loads)),
        imports=imports,
    )


class _Finder:
    def __init__(self, libraries: Sequence[Binary]) -> None:
        self._by_path = {str(binary.path): binary for binary in libraries}
        self._by_name = defaultdict(list)
        for binary in libraries:
            # A vendored copy may keep its SONAME, but is only ever opened by its new name.
            is_private = symbols.unhashed(binary.path.name) != binary.path.name
            names = {binary.path.name} if is_private else {binary.path.name, binary.elf.soname}
            for name in names - policy.system_libraries():
                self._by_name[name].append(binary)

    def load(self, root: Binary) -> _Load:
        """Breadth first, as ld.so goes. An RPATH is passed on, and a RUNPATH is not."""
        load, loaded = _Load({root}), {root.elf.soname: root}
        queue: deque[tuple[Binary, list[str]]] = deque([(root, [])])
        while queue:
            binary, inherited = queue.popleft()
            elf = binary.elf
            passed_on = search_folders(binary, () if elf.runpath else elf.rpath) + inherited
            folders = search_folders(binary, elf.runpath) if elf.runpath else passed_on
            for name in elf.needed:
                if sibling := loaded.get(name) or self._search(binary, name, folders):
                    load.found.add((binary, name))
                    loaded |= {name: sibling, sibling.elf.soname: sibling}
                elif not (sibling := self.anywhere(binary, name)):
                    load.outside.add(name)
                    continue
                if sibling not in load.binaries:
                    load.binaries.add(sibling)
                    queue.append((sibling, passed_on))
        return load

    def anywhere(self, binary: Binary, name: str) -> Binary | None:
        """The nearest library of that name, which the package may load first by its path."""
        fitting = [
            other
            for other in self._by_name.get(name, ())
            if other.release == binary.release or not (other.release and binary.release)
        ]
        return max(
            fitting,
            key=lambda other: len(posixpath.commonprefix([other.member, binary.member])),
            default=None,
        )

    def _search(self, binary: Binary, name: str, folders: list[str]) -> Binary | None:
        beside = [posixpath.normpath(f"{folder}/{name}") for folder in folders]
        paths = search_folders(binary, [name]) if "/" in name else beside
        return next(filter(None, map(self._by_path.get, paths)), None)
