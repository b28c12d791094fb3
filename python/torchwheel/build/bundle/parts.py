"""The wheel of one compilation, unpacked, and what makes a file of it the same as another's."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from torchwheel.build.bundle.libraries import Library
from torchwheel.system import storage
from torchwheel.variants import TorchBuild
from torchwheel.wheel.archive import BUILD_INFO_IN_PACKAGE
from torchwheel.wheel.built import installed_path


@dataclass(frozen=True, eq=False)
class Unpacked:
    """`tree` holds the wheel that was made for `torch`."""

    torch: TorchBuild
    tree: Path

    @property
    def dist_info(self) -> Path:
        return next(self.tree.glob("*.dist-info"))

    @functools.cached_property
    def files(self) -> dict[PurePosixPath, Path]:
        """By their place in site-packages. The others begin with `.data` or `.dist-info`."""
        found = {}
        for file in sorted(filter(Path.is_file, self.tree.rglob("*"))):
            top, *rest = installed_path(str(file.relative_to(self.tree))).parts
            # The name of those two folders has the version, which may name the torch.
            top = next((it for it in (".data", ".dist-info") if rest and top.endswith(it)), top)
            found[PurePosixPath(top, *rest)] = file
        return found

    @functools.cached_property
    def libraries(self) -> dict[PurePosixPath, Library]:
        names = {part for place in self.files for part in place.parts}
        read = {place: Library.read(file, names) for place, file in self.files.items()}
        return {place: library for place, library in read.items() if library}

    @functools.cached_property
    def identities(self) -> dict[PurePosixPath, str]:
        """A library's covers those that it loads, so that each build gets its own of them."""
        found = {}
        for place, file in self.files.items():
            if place in self.libraries:
                reached = sorted(self.reached_from(place))
                found[place] = storage.digest([(it, self.libraries[it].essence) for it in reached])
            else:
                found[place] = "" if is_rewritten(place) else storage.sha256_of(file)
        return found

    def reached_from(self, start: PurePosixPath) -> set[PurePosixPath]:
        reached, pending = {start}, [start]
        while pending:
            library = self.libraries[pending.pop()]
            for name in (*library.linkage.needed, *library.opens):
                further = self._by_name.get(PurePosixPath(name).name, set()) - reached
                reached |= further
                pending += further
        return reached

    @functools.cached_property
    def _by_name(self) -> Mapping[str, set[PurePosixPath]]:
        places = defaultdict(set)
        for place, library in self.libraries.items():
            for name in (place.name, library.linkage.soname):
                places[name].add(place)
        return places


def is_rewritten(place: PurePosixPath) -> bool:
    """Whether the bundle gets one of its own, or else the newest build's will do."""
    if place.parts[0] == ".dist-info":
        return place.name != "entry_points.txt"
    return place.name == BUILD_INFO_IN_PACKAGE or place.suffix == ".pyi"
