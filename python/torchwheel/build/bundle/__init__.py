"""Merge the wheels of several torch releases into one, which chooses among them at import."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torchwheel.build.bundle import metadata
from torchwheel.build.bundle.layers import Layers, sort_into_layers
from torchwheel.build.bundle.layout import Layout, stand_ins
from torchwheel.build.bundle.parts import Unpacked
from torchwheel.build.changes import Change
from torchwheel.build.final_wheel import FinalWheel, debug_symbols_of, note_debug_symbols
from torchwheel.build.stages.repair.differences import changes
from torchwheel.build.stages.repair.tags import retag
from torchwheel.build.wheel_tools import WheelTools
from torchwheel.errors import BuildError
from torchwheel.plan import Cell, WheelRole
from torchwheel.plan.project import as_module
from torchwheel.system import Runner, storage
from torchwheel.system.git import Revision
from torchwheel.variants import Provider
from torchwheel.variants.releases import requirement_for
from torchwheel.wheel import bundle
from torchwheel.wheel.archive import BUILD_INFO, BUILD_INFO_IN_PACKAGE
from torchwheel.wheel.built import Wheel, with_identity
from torchwheel.wording import abridged

# In the record inside a wheel. A bundle's is the newest build's, and each build says what differs.
_OF_A_BUILD = ("target", "torch", "requires", "archs", "torch_index", "toolchain")


@dataclass(frozen=True)
class Ingredient:
    """A wheel that was compiled for one release, and how it differs from the project's own."""

    wheel: Wheel
    changes: Sequence[Change]
    debug_symbols: Path


@dataclass(frozen=True)
class Merge:
    """Makes the bundle of `cell`, inside `folder`."""

    cell: Cell
    folder: Path
    runner: Runner
    revision: Revision
    build_tag: str

    def of(self, compiled: Sequence[Mapping[WheelRole, Ingredient]]) -> dict[WheelRole, FinalWheel]:
        """`compiled` has an entry for each of the cell's parts."""
        storage.emptied(self.folder)
        made: dict[WheelRole, FinalWheel] = {
            "extension": self._extension([it["extension"] for it in compiled])
        }
        if self.cell.parent:
            made["parent"] = self._parent(
                [it["parent"] for it in compiled], made["extension"].wheel
            )
        return made

    def _extension(self, ingredients: Sequence[Ingredient]) -> FinalWheel:
        wheels, on_torch = [it.wheel for it in ingredients], self.cell.torch_requirement
        requires = metadata.requirements_of([it.requires for it in wheels], on_torch, self.cell)
        parts = self._unpack(wheels, "extension")
        layout = self._begin(wheels, layers := sort_into_layers(parts), requires, "extension")
        records = [_build_info(part.dist_info) for part in parts]
        builds = {
            part.torch: bundle.Build(
                [layer.name for layer in layers.seen_by((part,))],
                {key: it for key, it in record.items() if key in _OF_A_BUILD},
            )
            for part, record in zip(parts, records, strict=True)
        }
        package = f"_{as_module(wheels[0].name)}_bundle"
        described = bundle.Bundle(package, builds, frozenset(stand_ins(layers)))
        layout.write_choices(described, wheels[0].name, self.cell.platform)
        retag(layout.tree, metadata.tags_of([it.path for it in wheels], self.cell))
        more = {"requires": on_torch, bundle.KEY: described.as_json()}
        if len({record["target"] for record in records}) > 1:
            more["target"] = "pypi"  # copies of the loader would hold every torch to one variant
        final = self._pack(layout, more, ingredients[-1], on_torch)
        for symbols in filter(Path.is_dir, (it.debug_symbols for it in ingredients)):
            shutil.copytree(symbols, debug_symbols_of(final.wheel.path), dirs_exist_ok=True)
            note_debug_symbols(final.wheel.path, self.runner.log)
        for note in _notes(layers, parts):
            self.runner.log.note(note)
        return final

    def _parent(self, ingredients: Sequence[Ingredient], extension: Wheel) -> FinalWheel:
        """One for every Python and platform, so it admits all of the target's releases."""
        cell, wheels = self.cell, [it.wheel for it in ingredients]
        on_torch = requirement_for(cell.target.torch)
        lists = [[*_pinned(wheel.requires, cell, extension)] for wheel in wheels]
        layers = sort_into_layers(self._unpack(wheels, "parent"))
        if layers.moved:
            raise BuildError(
                f"the parent package's {abridged(map(str, layers.moved), 3)} differs between "
                "the releases",
                fix="give it the same content in every build, or move it to the extension",
            )
        layout = self._begin(
            wheels, layers, metadata.requirements_of(lists, on_torch, cell), "parent"
        )
        more: dict[str, object] = {"requires": on_torch, "torch": str(max(cell.target.torch))}
        return self._pack(layout, more, ingredients[-1], on_torch)

    def _unpack(self, wheels: Sequence[Wheel], role: WheelRole) -> list[Unpacked]:
        parts = []
        for part, wheel in zip(self.cell.parts, wheels, strict=True):
            folder = self.folder / role / part.id
            self._tools.unpack(wheel.path, folder)
            parts.append(Unpacked(part.torch, next(folder.iterdir())))
        return parts

    def _begin(
        self, wheels: Sequence[Wheel], layers: Layers, requires: Sequence[str], role: WheelRole
    ) -> Layout:
        """With the common files and the final metadata."""
        name, version = wheels[0].name, metadata.version_of(wheels, self.cell)
        stem = f"{as_module(name)}-{version}"
        layout = Layout(self.folder / role / "merged", stem, layers, self._tools.run)
        layout.write_common()
        file = layout.tree / f"{stem}.dist-info" / "METADATA"
        file.write_text(with_identity(file.read_text("utf-8"), name, version, requires), "utf-8")
        return layout

    def _pack(
        self, layout: Layout, more: Mapping[str, object], newest: Ingredient, on_torch: str
    ) -> FinalWheel:
        tree, revision = layout.tree, self.revision
        dist_info = tree / f"{layout.stem}.dist-info"
        build_info = _build_info(dist_info) | dict(more)
        build_info |= {"version": layout.stem.partition("-")[2]}
        build_info |= {"revision": revision.commit, "dirty": revision.dirty}
        for path in (dist_info / BUILD_INFO, *tree.rglob(BUILD_INFO_IN_PACKAGE)):
            path.write_text(json.dumps(build_info, indent=2) + "\n", encoding="utf-8")
        wheel = Wheel.read(self._tools.pack(tree, tree.parent, self.build_tag))
        every = _chained(newest.changes, [*changes(newest.wheel, wheel, self.cell)])
        for each in filter(Path.is_dir, tree.parent.iterdir()):
            storage.remove(each)  # each is as large as a wheel
        return FinalWheel(wheel, wheel.name, every, on_torch)

    @property
    def _tools(self) -> WheelTools:
        return WheelTools(self.runner, self.folder, self.revision)


def _build_info(dist_info: Path) -> dict[str, Any]:
    return dict(json.loads((dist_info / BUILD_INFO).read_bytes()))


def _pinned(requires: Sequence[str], cell: Cell, extension: Wheel) -> Iterator[str]:
    """A part's parent requires that part, and the bundle's the bundle."""
    for text in requires:
        requirement = Requirement(text)
        if cell.is_extension(text, extension.name):
            requirement.specifier = SpecifierSet(f"=={extension.version}")
        yield str(requirement)


def _chained(first: Sequence[Change], then: Sequence[Change]) -> list[Change]:
    """From the project's own metadata to the bundle's, past the part's."""
    later = {(change.field, change.old): change for change in then}
    joined = [replace(it, new=later.pop((it.field, it.new), it).new) for it in first]
    return [change for change in (*joined, *later.values()) if change.old != change.new]


def _notes(layers: Layers, parts: Sequence[Unpacked]) -> Iterator[str]:
    moved = layers.moved
    if not moved:
        yield "its builds are all the same, so the project may not need `bundle`"
    if sources := [str(place) for place in moved if place.suffix == ".py"]:
        yield f"each torch release gets its own {abridged(sources, 3)}"
    # Only the libraries that need a vendored one look for it.
    visible = (place for place in moved if not place.parts[0].endswith(".libs"))
    if some := [str(it) for it in visible if not all(it in part.files for part in parts)]:
        yield (
            f"only some releases have {abridged(some, 3)}; on the others, a glob or `find_spec` "
            "finds a stand-in that fails to load, so decide by torch's version"
        )
    for place, part in moved.items():
        own = part.reached_from(place) if place in part.libraries else ()
        needed = {name for it in own for name in part.libraries[it].linkage.needed}
        copies = sum(place in layer.places for layer in layers.layers)
        if own and copies > 1 and not any(map(Provider.TORCH.provides, needed)):
            yield (
                f"{place} does not link torch, but its code differs between the builds, so it is "
                f"stored {copies} times"
            )
    if beside := sorted({str(it) for layer in layers.layers for it in layer.places - moved.keys()}):
        yield f"a library may look for {abridged(beside, 3)} beside itself, so each gets a copy"
