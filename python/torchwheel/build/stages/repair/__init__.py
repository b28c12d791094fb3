"""From the backend's wheel to the final bytes: true metadata, no path of ours, a true tag."""

import json
import os
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from torchwheel import __version__
from torchwheel.build import parent
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.stages.repair.linkage import needed_libraries, strip_absolute_rpaths
from torchwheel.build.stages.repair.metadata import rewrite_metadata
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.indexes.settings import DEFAULT_TORCH_INDEX
from torchwheel.plan import Cell
from torchwheel.system import Command, Runner, environ, storage
from torchwheel.toolchain.model import Toolchain
from torchwheel.variants import Provider
from torchwheel.wheel.archive import BUILD_INFO, BUILD_INFO_IN_PACKAGE
from torchwheel.wheel.built import Wheel

_BUILD_INFO_FORMAT = 1


@dataclass(frozen=True)
class Repair:
    """Finishes a cell's wheels, inside its work `folder`."""

    cell: Cell
    folder: Path
    toolchain: Toolchain
    snapshot: Snapshot
    runner: Runner

    def extension(self, compiled: Path) -> Wheel:
        cell = self.cell
        if not Wheel.read(compiled).libraries:
            fix = "install the library into the package; in CMake: install(TARGETS ... DESTINATION)"
            raise BuildError(f"{compiled.name} holds no compiled library", fix=fix)
        if not cell.installs(compiled.name):
            raise BuildError(
                f"{compiled.name} does not install on Python {cell.python}, which it was built for",
                fix="correct its tag (in scikit-build-core, wheel.py-api), or change `python`",
            )
        tree = self._unpack(compiled, self.folder / "repair")
        outside = strip_absolute_rpaths(tree, self.folder, self._run)
        wheel = self._pack(tree, cell, self._torch_requirement(tree))

        provided = [pattern for provider in Provider for pattern in provider.patterns]
        options = [f"--exclude={pattern}" for pattern in (*provided, *cell.target.no_vendor)]
        options += ["--only-plat", f"--plat={self.toolchain.platform_tag}", "-w", "repair/final"]
        libraries = environ.search_path(*outside, cell.target.env.get("LD_LIBRARY_PATH"))
        self._run_module(
            "auditwheel", "repair", *options, wheel, AUDITWHEEL_LD_LIBRARY_PATH=libraries
        )
        (final,) = wheel.parent.glob("final/*.whl")
        return Wheel.read(final)

    def parent(self, built: Wheel, own_cell: Cell, extension: Wheel) -> Wheel:
        """Give the parent's wheel the extension's suffix, and tie it to that and to its torch."""
        if built.libraries or not any(file.suffix == ".py" for file in built.files):
            raise BuildError(
                f"the parent's wheel, {built.path.name}, is not a pure-Python package",
                fix="have its pyproject name its package, and move compiled code to the extension",
            )
        on_torch = parent.torch_requirement(built, self.cell, self.snapshot.root, extension)
        requires = parent.with_extension(built.requires, self.cell, self.snapshot.root, extension)
        tree = self._unpack(built.path, self.folder / "parent" / "repair")
        return Wheel.read(self._pack(tree, own_cell, on_torch, requires))

    def _torch_requirement(self, tree: Path) -> str:
        """The stable ABI does not bridge a GPU runtime's majors, and a later torch may move on."""
        cell = self.cell
        runtime = sorted(filter(Provider.GPU_RUNTIME.provides, needed_libraries(tree)))
        if not (cell.target.stable_abi and runtime):
            return cell.torch_requirement
        self.runner.log.note(
            f"the wheel requires {cell.exact_torch} in spite of the stable ABI, because it needs "
            f"{', '.join(runtime)}, which another torch may not bring; link statically to lift that"
        )
        return cell.exact_torch

    def _unpack(self, wheel: Path, folder: Path) -> Path:
        self._run_module("wheel", "unpack", wheel, "--dest", storage.emptied(folder) / "unpacked")
        return next(folder.glob("unpacked/*"))

    def _pack(self, tree: Path, cell: Cell, on_torch: str, requires: Sequence[str] = ()) -> Path:
        """With its final metadata, and what it was built for. That holds no path or credential."""
        dist_info, name, version = rewrite_metadata(tree, cell, on_torch, requires)
        target, revision = cell.target, self.snapshot.revision
        build_info = {
            "format": _BUILD_INFO_FORMAT,
            "distribution": name,
            "version": version,
            "target": target.name,
            "torch": str(cell.torch.release),
            "requires": on_torch,
            "stable_abi": str(target.stable_abi) if target.stable_abi else None,
            "archs": [str(arch) for arch in target.archs],
            # For the wheel's users, so never the builder's mirror.
            "torch_index": DEFAULT_TORCH_INDEX.format(variant=target.name),
            "revision": revision.commit,
            "dirty": revision.dirty,
            "toolchain": str(self.toolchain),
            "torchwheel": __version__,
        }
        is_extension = cell.project == self.cell.project
        loaders = tree.rglob("_loader.py") if is_extension else ()
        for path in (
            dist_info / BUILD_INFO,
            *(p.with_name(BUILD_INFO_IN_PACKAGE) for p in loaders),
        ):
            path.write_text(json.dumps(build_info, indent=2) + "\n", encoding="utf-8")
        self._run_module("wheel", "pack", tree, "--dest-dir", tree.parents[1])
        return next(tree.parents[1].glob("*.whl"))

    def _run_module(self, module: str, *arguments: str | Path, **more: str) -> None:
        problem = f"`{module} {arguments[0]}` failed"
        self._run(problem, [sys.executable, "-m", module, *arguments], **more)

    def _run(self, problem: str, command: Command, **more: str) -> None:
        """From the work folder, where nothing of the project's can stand in for a module."""
        # These lead to the patchelf that was installed with torchwheel, activated or not.
        tools = (sysconfig.get_path("scripts"), Path(find_uv_bin()).parent, os.environ.get("PATH"))
        env = environ.inherited() | {"PATH": environ.search_path(*tools), "PYTHONUTF8": "1"} | more
        env["SOURCE_DATE_EPOCH"] = self.snapshot.revision.source_date_epoch
        done = self.runner.run(command, env=env, cwd=self.folder)
        if not done.ok:
            raise diagnose(problem, done)
