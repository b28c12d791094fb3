"""How each system's loader finds the libraries that one of a wheel's needs."""

import abc
import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from torchwheel.audit.linking import policy, symbols
from torchwheel.variants.platforms import System
from torchwheel.wheel.contents import Binary

# How a path begins that starts from its library's folder, in ELF and in Mach-O.
_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})|@loader_path\b")


@dataclass
class Load:
    """One `dlopen`. Its keys are a library, and a name in that one's list of needed ones."""

    binaries: set[Binary]
    outside: set[str] = field(default_factory=set)
    found: dict[tuple[Binary, str], Binary] = field(default_factory=dict)
    # Where the search ends among torch's own files, the name of that file.
    in_torch: dict[tuple[Binary, str], str] = field(default_factory=dict)


def search_folders(binary: Binary, entries: Iterable[str]) -> list[str]:
    """Those RPATH entries that hold on any machine, as paths from site-packages."""
    origin = str(binary.stored.parent)
    anchors = ((entry, _ORIGIN.match(entry)) for entry in entries)
    return [posixpath.normpath(origin + entry[found.end() :]) for entry, found in anchors if found]


def is_portable(entry: str) -> bool:
    is_macos_own = entry.startswith(("@executable_path", "/System/Library/", "/usr/lib/swift"))
    return is_macos_own or _ORIGIN.match(entry) is not None


class Loader(abc.ABC):
    """For the libraries of one wheel."""

    system: System

    def __init__(self, libraries: Sequence[Binary]) -> None:
        self._by_path = {self._spelled(str(binary.stored)): binary for binary in libraries}
        self._by_name = defaultdict(list)
        for binary in libraries:
            for name in self._names(binary):
                if not policy.is_of_system(name, self.system):
                    self._by_name[name].append(binary)

    def load(self, root: Binary) -> Load:
        """Breadth first. A chain is a library, the one that needs it, and so on up to the root."""
        load, loaded = Load({root}), {root.loaded_as: root}
        queue: deque[tuple[Binary, ...]] = deque([(root,)])
        while queue:
            chain = queue.popleft()
            binary = chain[0]
            for name in binary.native.needed:
                paths = self._paths(name, chain)
                at_path = filter(None, map(self._by_path.get, paths))
                if sibling := loaded.get(name) or next(at_path, None):
                    load.found[binary, name] = sibling
                    loaded[sibling.loaded_as] = sibling
                    loaded |= {} if name.startswith("@loader_path") else {name: sibling}
                elif not (sibling := self.anywhere(binary, name)):
                    if file := self._file_of_torch(paths):
                        load.in_torch[binary, name] = file
                    load.outside.add(file or name)
                    continue
                if sibling not in load.binaries:
                    load.binaries.add(sibling)
                    queue.append((sibling, *chain))
        return load

    def anywhere(self, binary: Binary, name: str) -> Binary | None:
        """The nearest library of that name, which the package may load first by its path."""
        fitting = [
            other
            for other in self._named(name)
            if other.release == binary.release or not (other.release and binary.release)
        ]
        return max(
            fitting,
            key=lambda other: len(posixpath.commonprefix([other.member, binary.member])),
            default=None,
        )

    @abc.abstractmethod
    def _paths(self, name: str, chain: Sequence[Binary]) -> list[str]:
        """Where it is looked for, in order, as paths from site-packages."""

    def _names(self, binary: Binary) -> set[str]:
        # A vendored copy may keep its SONAME, but is only ever opened by its new name.
        name = self._spelled(binary.path.name)
        return {name} if symbols.unhashed(name) != name else {name, binary.loaded_as}

    def _named(self, name: str) -> Sequence[Binary]:
        return self._by_name.get(name, ())

    def _spelled(self, path: str) -> str:
        return path

    def _file_of_torch(self, paths: Iterable[str]) -> str | None:  # noqa: ARG002
        """None where a loaded library is known by its file's name, wherever the search ends."""
        return None


class _Linux(Loader):
    """An RPATH is passed on to the libraries that it leads to, and a RUNPATH is not."""

    system = System.LINUX

    def _paths(self, name: str, chain: Sequence[Binary]) -> list[str]:
        binary = chain[0]
        if "/" in name:
            return search_folders(binary, [name])
        folders = search_folders(binary, binary.elf.runpath)
        for each in () if binary.elf.runpath else chain:
            folders += search_folders(each, () if each.elf.runpath else each.elf.rpath)
        return [posixpath.normpath(f"{folder}/{name}") for folder in folders]


class _Windows(Loader):
    """Python has it look beside the DLL that is opened. The package may add other folders."""

    system = System.WINDOWS

    def _paths(self, name: str, chain: Sequence[Binary]) -> list[str]:
        return [self._spelled(str(chain[-1].stored.parent / name))]

    def _spelled(self, path: str) -> str:
        return path.lower()


class _MacOS(Loader):
    """A need is a path. A loaded library answers to its install name, whatever its file's is."""

    system = System.MACOS

    def _paths(self, name: str, chain: Sequence[Binary]) -> list[str]:
        if not name.startswith("@rpath/"):
            return search_folders(chain[0], [name])
        folders = (folder for it in chain for folder in search_folders(it, it.native.rpath))
        return [posixpath.normpath(name.replace("@rpath", folder, 1)) for folder in folders]

    def _named(self, name: str) -> Sequence[Binary]:
        """An absolute path leads to the user's disk, whichever files the wheel has."""
        file = posixpath.basename(name) if name.startswith("@") else name
        return self._by_name.get(name) or self._by_name.get(file, ())

    def _file_of_torch(self, paths: Iterable[str]) -> str | None:
        split = map(posixpath.split, paths)
        return next((file for folder, file in split if folder == "torch/lib"), None)


LOADERS: dict[System, type[Loader]] = {it.system: it for it in (_Linux, _Windows, _MacOS)}
