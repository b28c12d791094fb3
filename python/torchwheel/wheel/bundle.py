"""The layout of a bundle: one wheel with a build for each of several torch releases.

What all the builds have in common lies where the project put it. Any other file lies in a layer,
`_ops_bundle/LAYER/ops/_C.so`, and a stand-in keeps its place. A build is some of the layers.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Self

from torchwheel.variants import TorchBuild

KEY = "bundle"  # in the record inside a wheel
_FORMAT = 1


class NewerFormatError(ValueError):
    """A later torchwheel has written the bundle."""


@dataclass(frozen=True)
class Build:
    """`record` has what the record of a wheel with only this build would say differently."""

    layers: Sequence[str]  # of two with the same file, the first counts
    record: Mapping[str, Any]


@dataclass(frozen=True)
class Bundle:
    """`package` holds the layers, and the code that chooses among them."""

    package: str
    builds: Mapping[TorchBuild, Build]
    stand_ins: frozenset[PurePosixPath]

    @classmethod
    def of(cls, build_info: Mapping[str, Any]) -> Self | None:
        """None for any other wheel. Raises ValueError."""
        if not (data := build_info.get(KEY)):
            return None
        try:
            if data["format"] > _FORMAT:
                raise NewerFormatError("its bundle is from a newer torchwheel")
            builds = {
                TorchBuild.parse(name): Build([*map(str, it["layers"])], dict(it["record"]))
                for name, it in data["builds"].items()
            }
            stand_ins = frozenset(map(PurePosixPath, data["stand_ins"]))
            return cls(str(data["package"]), builds, stand_ins)
        except (TypeError, KeyError, AttributeError) as error:
            raise ValueError(f"its bundle cannot be read ({error!r})") from None

    def as_json(self) -> dict[str, object]:
        return {
            "format": _FORMAT,
            "package": self.package,
            "builds": {
                str(torch): {"layers": [*build.layers], "record": dict(build.record)}
                for torch, build in self.builds.items()
            },
            "stand_ins": sorted(map(str, self.stand_ins)),
        }

    @property
    def first_line(self) -> str:
        """What each top-level package runs before its own code."""
        return f'__import__("{self.package}")  # torchwheel: chooses the build for this torch\n'

    def view(
        self, torch: TorchBuild, files: Iterable[PurePosixPath]
    ) -> dict[PurePosixPath, PurePosixPath]:
        """Each file of one build, by the place that the project gave it, and where it is stored."""
        layers: dict[str, dict[PurePosixPath, PurePosixPath]] = {}
        seen = {}
        for file in files:
            if file.parts[0] != self.package and file not in self.stand_ins:
                seen[file] = file
            elif file.parts[0] == self.package and len(file.parts) > 2:
                layers.setdefault(file.parts[1], {})[PurePosixPath(*file.parts[2:])] = file
        for layer in reversed(self.builds[torch].layers):
            seen |= layers.get(layer, {})
        return dict(sorted(seen.items()))
