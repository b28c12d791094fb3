"""From the backend's wheel to the final bytes: true metadata, no path of ours, a true tag."""

import json
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchwheel import __version__
from torchwheel.build import parent, preamble, shallow
from torchwheel.build.declared import as_declared
from torchwheel.build.final_wheel import FinalWheel, debug_symbols_of, note_debug_symbols
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.preamble.own_name import answering_former_names, renames_of
from torchwheel.build.preamble.torch_first import importing_torch
from torchwheel.build.stages.repair.differences import changes
from torchwheel.build.stages.repair.linkage import (
    Linkage,
    absolute_rpaths,
    binaries_in,
    make_portable,
)
from torchwheel.build.stages.repair.metadata import rewrite_metadata
from torchwheel.build.stages.repair.on_torch import (
    admits_the_cell,
    own_torch,
    required_by_python,
    required_torch,
)
from torchwheel.build.stages.repair.symbols import split_debug_symbols, stamp_build_id
from torchwheel.build.stages.repair.tags import local_tags, retag
from torchwheel.build.stages.repair.too_new import too_new_for
from torchwheel.build.stages.repair.vendoring import Finder, never_vendored
from torchwheel.build.wheel_tools import WheelTools
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import known
from torchwheel.indexes.settings import index_of
from torchwheel.install import Venv
from torchwheel.plan import Cell
from torchwheel.system import Command, Log, environ, storage
from torchwheel.toolchain.linker import Links
from torchwheel.toolchain.model import Toolchain
from torchwheel.wheel.archive import BUILD_INFO, BUILD_INFO_IN_PACKAGE
from torchwheel.wheel.built import Wheel, installed_path
from torchwheel.wording import abridged

_BUILD_INFO_FORMAT = 1
_AUDITWHEEL = Path(__file__).with_name("run_auditwheel.py")
_WITH_A_HASH = re.compile(r"-[0-9a-f]{8}(?=\.)")  # as auditwheel names a copy


@dataclass(frozen=True)
class Repair:
    """Finishes a cell's wheels, inside its work `folder`."""

    cell: Cell
    folder: Path
    toolchain: Toolchain
    venv: Venv  # the one that it was built in
    snapshot: Snapshot
    sources: Mapping[str, str]  # the commit or hash of each
    build_tag: str

    @property
    def _log(self) -> Log:
        return self.venv.uv.runner.log

    @property
    def _tools(self) -> WheelTools:
        return WheelTools(self.venv.uv.runner, self.folder, self.snapshot.revision)

    def extension(self, compiled: Path) -> FinalWheel:
        cell, built = self.cell, as_declared(Wheel.read(compiled), self.cell.project)
        tree, run = self._unpack_for_platform(built), self._tools.run
        additions = importing_torch(built) if cell.target.import_torch_first else []
        additions += answering_former_names(built, renames_of(cell, built.name))
        self._add_preambles(tree, built, additions)

        # The libraries to vendor are copied to `linked`, where auditwheel looks first.
        binaries, linked = binaries_in(tree), storage.emptied(self.folder / "repair" / "linked")
        folders = self._library_folders(binaries)
        links = Links(self.folder)
        requires = [*built.requires, *cell.target.add_dependencies]
        needs = Finder(cell, links, self.venv.site_packages, requires, folders).needs_of(binaries)
        for name, file in needs.vendored.items():
            shutil.copyfile(file, linked / name)
        shipped = [*binaries, *binaries_in(linked)]
        on_torch = required_torch(built, shipped, cell, self.folder, self._log)

        symbols = self.folder / "repair" / "symbols"
        if cell.target.debug_symbols:  # before patchelf, whose output objcopy can damage
            objcopy = shutil.which("objcopy", path=self.toolchain.wrappers) or "objcopy"
            split_debug_symbols(shipped, links, objcopy, symbols, run)
        make_portable(binaries, tree, needs.places, run)
        for binary in shipped:
            if self.toolchain.platform_tag == "auto":
                binary.name_its_libc(run)
            if binary.path.parent == linked and binary.folders:
                binary.search_only([], run)  # auditwheel would follow them past `linked`
            stamp_build_id(binary)

        more = {"dependency_libraries": needs.dependencies, "sources": self.sources}
        wheel = self._pack(tree, cell, built, on_torch, more)
        excluded = [*never_vendored(cell), *needs.dependencies]
        final = self._auditwheel_repair(wheel, shipped, [linked, *folders], excluded)
        self._keep_beside(final, symbols)
        repaired = _read_final(final, built, cell, on_torch)
        self._note_copies(built, repaired.wheel)
        return repaired

    def _note_copies(self, built: Wheel, repaired: Wheel) -> None:
        """Some are there only because another needs them, and each has a licence."""
        added = sorted(set(repaired.libraries) - set(built.libraries))
        if names := [_WITH_A_HASH.sub("", path.name) for path in added]:
            self._log.note(
                f"the wheel holds copies of {', '.join(names)}; see that their licences allow it"
            )

    def _auditwheel_repair(
        self,
        wheel: Path,
        binaries: Sequence[Linkage],
        folders: Sequence[Path],
        excluded: Sequence[str],
    ) -> Path:
        """Vendor the libraries that it needs, from those `folders`, and set its platform tag."""
        tag, platform = self.toolchain.platform_tag, self.cell.platform
        options = [f"--exclude={name}" for name in excluded]
        options += ["--only-plat", f"--plat={tag}", "-w", "repair/final"]
        system = [self.toolchain.crossing.system.libraries] if self.toolchain.crossing else []
        auditwheel: Command = [sys.executable, "-P", _AUDITWHEEL, platform.machine]
        try:
            self._tools.run(
                "`auditwheel repair` failed",
                [*auditwheel, "repair", *options, wheel],
                AUDITWHEEL_LD_LIBRARY_PATH=environ.search_path(*folders, *system),
            )
        except BuildError:
            for sentence in too_new_for(tag, platform, binaries):
                self._log.note(sentence)
            raise
        (final,) = wheel.parent.glob("final/*.whl")
        return final

    def _keep_beside(self, final: Path, symbols: Path) -> None:
        if symbols.is_dir():
            symbols.rename(debug_symbols_of(final))
            if not self.cell.is_part:
                note_debug_symbols(final, self._log)
        elif self.cell.target.debug_symbols:
            self._log.note(
                "it has no debug symbols, because the build linked none of its libraries"
            )

    def _unpack_for_platform(self, built: Wheel) -> Path:
        cell, name = self.cell, built.path.name
        if not built.libraries:
            raise known("no-library", f"{name} holds no compiled library")
        if not cell.platform.installs(tags := local_tags(built, cell), cell.python):
            problem = f"{name} does not install on Python {cell.python}, which it was built for"
            raise known("other-python", problem)
        tree = self._unpack(built.path, self.folder / "repair")
        retag(tree, tags)
        return tree

    def _library_folders(self, binaries: Sequence[Linkage]) -> list[Path]:
        told = self.cell.target.env.get("LD_LIBRARY_PATH", "").split(":")
        declared = [self.toolchain.libraries.link / "lib"] if self.toolchain.libraries else []
        named = filter(None, (*absolute_rpaths(binaries, self.folder), *told))
        return [*declared, *map(Path, named)]

    def parent(self, built: Wheel, own_cell: Cell, extension: FinalWheel) -> FinalWheel:
        """Give the parent's wheel the extension's suffix, and tie it to that and to its torch."""
        if built.libraries or not any(file.suffix == ".py" for file in built.files):
            raise BuildError(
                f"the parent package's wheel, {built.path.name}, is not a pure-Python package",
                fix="have its pyproject name its package, and move compiled code to the extension",
            )
        cell, root, built = self.cell, self.snapshot.root, as_declared(built, own_cell.project)
        on_torch = (
            parent.torch_requirement(built, cell, root, extension.wheel)
            if extension.required_torch in {cell.exact_torch, cell.torch_requirement}
            else required_by_python(built, cell, self._log)
        )
        requires = parent.with_extension(built.requires, cell, root, extension.wheel)
        tree = self._unpack(built.path, self.folder / "parent" / "repair")
        renames = renames_of(cell, extension.declared_name) | renames_of(own_cell, built.name)
        self._add_preambles(tree, built, answering_former_names(built, renames))
        final = self._pack(tree, own_cell, replace(built, requires=(*requires,)), on_torch)
        return _read_final(final, built, own_cell, on_torch)

    def _add_preambles(
        self, tree: Path, built: Wheel, additions: Sequence[preamble.Addition]
    ) -> None:
        changed = preamble.with_additions(built, additions)
        for file in tree.rglob("*.py"):
            if source := changed.get(installed_path(str(file.relative_to(tree)))):
                file.write_bytes(source)
        for addition in additions:
            files = abridged([str(path) for path in addition.files], 3)
            self._log.note(f"in the wheel, lines added at the top of {files} {addition.purpose}")

    def _unpack(self, wheel: Path, folder: Path) -> Path:
        self._tools.unpack(wheel, storage.emptied(folder) / "unpacked")
        return next(folder.glob("unpacked/*"))

    def _pack(
        self,
        tree: Path,
        cell: Cell,
        declared: Wheel,
        on_torch: str | None,
        more: Mapping[str, object] = {},
    ) -> Path:
        """With its final metadata, and what it was built for. That holds no path or credential."""
        if not admits_the_cell(declared, cell):
            self._log.note(
                f"{declared.name} requires {own_torch(declared, cell)}, which excludes this cell's "
                f"torch, {cell.torch}; its wheel requires {on_torch} in place of that"
            )
        dist_info, name, version = rewrite_metadata(tree, cell, on_torch, declared.requires)
        target, revision = cell.target, self.snapshot.revision
        build_info: dict[str, object] = {
            "format": _BUILD_INFO_FORMAT,
            "distribution": name,
            "version": version,
            "target": target.variant.name,  # copies of the loader take it for one
            "torch": str(cell.torch.release),
            "requires": on_torch or own_torch(declared, cell),
            "stable_abi": str(target.stable_abi) if target.stable_abi else None,
            "archs": [str(arch) for arch in target.archs],
            # For the wheel's users, so never the builder's mirror.
            "torch_index": index_of(cell.torch),
            "revision": revision.commit,
            "dirty": revision.dirty,
            "toolchain": str(self.toolchain),
            "torchwheel": __version__,
        }
        invented = {shallow.KEY: shallow.is_invented(cell, self.snapshot, version, self._log)}
        more = {"flavour": target.is_flavour and target.name, **more, **invented}
        build_info |= {key: value for key, value in more.items() if value}
        is_extension = cell.project == self.cell.project
        if target.platforms and not is_extension:  # each platform's build gives the same bytes
            build_info |= {"archs": [], "toolchain": ""}
        loaders = tree.rglob("_loader.py") if is_extension else ()
        beside_loaders = [loader.with_name(BUILD_INFO_IN_PACKAGE) for loader in loaders]
        for path in (dist_info / BUILD_INFO, *beside_loaders):
            path.write_text(json.dumps(build_info, indent=2) + "\n", encoding="utf-8")
        return self._tools.pack(tree, tree.parents[1], self.build_tag)


def _read_final(path: Path, declared: Wheel, cell: Cell, on_torch: str | None) -> FinalWheel:
    wheel = Wheel.read(path)
    return FinalWheel(wheel, declared.name, [*changes(declared, wheel, cell)], on_torch)
