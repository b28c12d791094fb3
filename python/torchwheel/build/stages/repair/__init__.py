"""From the backend's wheel to the final bytes: true metadata, no path of ours, a true tag."""

import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchwheel import __version__
from torchwheel.build import parent, preamble, shallow
from torchwheel.build.changes import Change
from torchwheel.build.declared import as_declared
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.load.usage import Usage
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


def debug_symbols_of(wheel: Path) -> Path:
    """Where they lie, if it has any, until the wheel goes to `dist/`."""
    return wheel.with_suffix(".debug")


def note_debug_symbols(wheel: Path, log: Log) -> None:
    log.note(f"its debug symbols are in {storage.Workspace(Path()).debug_symbols(wheel.name)}")


@dataclass(frozen=True)
class Finished:
    """A final wheel, and how it differs from the one that the project declares."""

    wheel: Wheel
    declared_name: str
    changes: Sequence[Change]
    required_torch: str | None  # None if it has kept its own requirement
    seconds: float = 0  # of its compile
    usage: Usage | None = None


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

    def extension(self, compiled: Path) -> Finished:
        cell, built = self.cell, as_declared(Wheel.read(compiled), self.cell.project)
        tree, run = self._unpack_for_platform(built), self._tools.run
        additions = importing_torch(built) if cell.target.import_torch_first else []
        additions += answering_former_names(built, renames_of(cell, built.name))
        self._add_preambles(tree, built, additions)
        binaries, linked = binaries_in(tree), storage.emptied(self.folder / "repair" / "linked")
        folders = self._library_folders(binaries)
        links = Links(self.folder)
        requires = [*built.requires, *cell.target.add_dependencies]
        needs = Finder(cell, links, self.venv.site_packages, requires, folders).needs_of(binaries)
        for name, file in needs.vendored.items():
            shutil.copyfile(file, linked / name)
        own, symbols = [*binaries, *binaries_in(linked)], self.folder / "repair" / "symbols"
        on_torch = required_torch(built, own, cell, self.folder, self._log)
        if cell.target.debug_symbols:  # before patchelf, whose output objcopy can damage
            objcopy = shutil.which("objcopy", path=self.toolchain.wrappers) or "objcopy"
            split_debug_symbols(own, links, objcopy, symbols, run)
        make_portable(binaries, tree, needs.places, run)
        for binary in own:
            if self.toolchain.platform_tag == "auto":
                binary.name_its_libc(run)
            if binary.path.parent == linked and binary.folders:
                binary.search_only([], run)  # auditwheel would follow them past `linked`
            stamp_build_id(binary)
        more = {"dependency_libraries": needs.dependencies, "sources": self.sources}
        wheel = self._pack(tree, cell, built, on_torch, more)

        options = [f"--exclude={name}" for name in (*never_vendored(cell), *needs.dependencies)]
        options += ["--only-plat", f"--plat={self.toolchain.platform_tag}", "-w", "repair/final"]
        system = [crossing.system.libraries] if (crossing := self.toolchain.crossing) else []
        libraries = environ.search_path(linked, *folders, *system)
        auditwheel: Command = [sys.executable, "-P", _AUDITWHEEL, cell.platform.machine]
        try:
            command = [*auditwheel, "repair", *options, wheel]
            run("`auditwheel repair` failed", command, AUDITWHEEL_LD_LIBRARY_PATH=libraries)
        except BuildError:
            for sentence in too_new_for(self.toolchain.platform_tag, cell.platform, own):
                self._log.note(sentence)
            raise
        (final,) = wheel.parent.glob("final/*.whl")
        self._keep_beside(final, symbols)
        return _finished(final, built, cell, on_torch)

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

    def parent(self, built: Wheel, own_cell: Cell, extension: Finished) -> Finished:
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
        return _finished(final, built, own_cell, on_torch)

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
        for path in (
            dist_info / BUILD_INFO,
            *(p.with_name(BUILD_INFO_IN_PACKAGE) for p in loaders),
        ):
            path.write_text(json.dumps(build_info, indent=2) + "\n", encoding="utf-8")
        return self._tools.pack(tree, tree.parents[1], self.build_tag)


def _finished(path: Path, declared: Wheel, cell: Cell, on_torch: str | None) -> Finished:
    wheel = Wheel.read(path)
    return Finished(wheel, declared.name, [*changes(declared, wheel, cell)], on_torch)
