"""Write a bundle's files: the common ones, the layers, the stand-ins and the code that chooses."""

import posixpath
import pprint
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from torchwheel.build.bundle.layers import Layer, Layers
from torchwheel.build.preamble.statements import with_first_statements
from torchwheel.build.stages.repair.linkage import ORIGIN, Run
from torchwheel.indexes.settings import index_of
from torchwheel.variants import Platform, TorchBuild
from torchwheel.variants.releases import variant_on_pypi
from torchwheel.wheel.bundle import Bundle

_CHOOSER = Path(__file__).parent / "inside" / "chooser.py"
_FOR_A_LIBRARY = """\
This file stands in for {place}, of which there is one for each torch release in {package}/.
Import the package first: an import, ctypes and torch.ops.load_library then get the right one.
"""
_FOR_PYTHON = """\
# Written by torchwheel. There is one of these for each torch release, in {package}/.
__import__("{package}").{function}({place!a}, globals())
"""


def stand_ins(layers: Layers) -> dict[PurePosixPath, PurePosixPath]:
    """Each with the file that it stands for."""
    found = {place: place for place in layers.moved}
    for place, part in layers.moved.items():
        # No code runs before a top-level module is imported, but Python prefers a package to it.
        module = PurePosixPath(name := place.name.partition(".")[0], "__init__.py")
        is_module = place in part.libraries and name in part.libraries[place].modules
        if is_module and len(place.parts) == 1 and module not in part.files:
            found[module] = place
    return found


@dataclass(frozen=True)
class Layout:
    """Fills `tree`. `stem` is the name and version that its `.dist-info` has."""

    tree: Path
    stem: str
    layers: Layers
    run: Run

    def write_common(self) -> None:
        for place, part in self.layers.common.items():
            self._copy(part.files[place], place)

    def write_choices(self, bundle: Bundle, name: str, platform: Platform) -> None:
        for layer in self.layers.layers:
            for place in sorted(layer.places):
                self._store(place, layer, PurePosixPath(bundle.package))
        for place in self._run_first():
            source = (self.tree / place).read_bytes()
            (self.tree / place).write_bytes(with_first_statements(source, bundle.first_line))
        libraries = {}
        for place, meant in stand_ins(self.layers).items():
            function = "run" if place == meant else "become"
            text = _FOR_PYTHON if place.suffix == ".py" else _FOR_A_LIBRARY
            self._write(
                place, text.format(place=str(meant), package=bundle.package, function=function)
            )
            if meant.suffix != ".py":
                libraries[str(place)] = str(meant)
        builds = {
            str(torch): (
                [*build.layers],
                torch.variant.accelerator.runtime,
                _pip_arguments(torch, platform),
            )
            for torch, build in bundle.builds.items()
        }
        constants = {"NAME": name, "BUILDS": builds, "STAND_INS": libraries}
        self._write(PurePosixPath(bundle.package, "__init__.py"), chooser_with(constants))

    def _run_first(self) -> list[PurePosixPath]:
        """The Python files that can be imported before any other of the wheel's."""
        sources = {it for it in (*self.layers.common, *self.layers.moved) if it.suffix == ".py"}
        return [
            place
            for place in self.layers.common
            if place in sources and not place.parts[0].startswith(".")
            if sources.isdisjoint({it / "__init__.py" for it in place.parents[:-1]} - {place})
        ]

    def _store(self, place: PurePosixPath, layer: Layer, package: PurePosixPath) -> None:
        part, stored = layer.audience[0], package / layer.name / place
        file = self._copy(part.files[place], stored)
        if not (library := part.libraries.get(place)):
            return
        folders = []
        for entry in library.linkage.folders:
            meant = PurePosixPath(posixpath.normpath(f"{place.parent}/{ORIGIN.sub('', entry)}"))
            layered = [
                package / it.name / meant
                for it in self.layers.seen_by(layer.audience)
                if any(other.parent == meant for other in it.places)
            ]
            folders += [_from_origin(folder, stored.parent) for folder in (*layered, meant)]
        if folders:
            replace(library.linkage, path=file).search_only([*dict.fromkeys(folders)], self.run)

    def _copy(self, file: Path, place: PurePosixPath) -> Path:
        top, *rest = place.parts
        copy = self.tree.joinpath(self.stem + top if top in {".data", ".dist-info"} else top, *rest)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
        return copy

    def _write(self, place: PurePosixPath, text: str) -> None:
        (self.tree / place).parent.mkdir(parents=True, exist_ok=True)
        (self.tree / place).write_text(text, encoding="utf-8")


def _from_origin(folder: PurePosixPath, origin: PurePosixPath) -> str:
    """The folder may lie above site-packages, where `relpath` alone would stop at the root."""
    site = PurePosixPath("/", *["site"] * len(folder.parts))
    return f"$ORIGIN/{posixpath.relpath(site / folder, site / origin)}".removesuffix("/.")


def chooser_with(constants: Mapping[str, object]) -> str:
    """With those values, and without the comments that are for linters."""
    text = re.sub(r"(?m) *# (type|noqa):.*", "", _CHOOSER.read_text(encoding="utf-8"))
    return re.sub(
        rf"(?m)^({'|'.join(constants)})\b.*",
        lambda found: f"{found[1]} = {pprint.pformat(constants[found[1]], sort_dicts=False)}",
        text,
    )


def _pip_arguments(torch: TorchBuild, platform: Platform) -> str:
    on_pypi = variant_on_pypi(torch.release, platform).accelerator
    if not torch.release.is_prerelease and torch.variant.accelerator.is_served_by(on_pypi):
        return f"torch=={torch.release}"
    return f"torch=={torch} --index-url {index_of(torch)}"
