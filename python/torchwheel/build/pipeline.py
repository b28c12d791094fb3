"""The order of the stages. Cells differ only in the data that flows through them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchwheel import toolchain
from torchwheel.build import parent
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.stages import sdist, smoke
from torchwheel.build.stages.audit import audit_build
from torchwheel.build.stages.compile import Backend, must_ask_backend
from torchwheel.build.stages.repair import Repair
from torchwheel.build.stages.sources import stage_sources
from torchwheel.errors import BuildError
from torchwheel.install import Installer, Venv
from torchwheel.plan import Artifact, Check, CheckId, Compilation, Part, without_torch
from torchwheel.system import Log
from torchwheel.wheel.built import Wheel

_GROUPS = {"extension": "build", "parent": "parent"}  # of each part's build venv, in a lock


@dataclass(frozen=True)
class Pipeline:
    """The work on the cell of `installer`, done in `folder`."""

    installer: Installer
    snapshot: Snapshot
    folder: Path
    log: Log

    def make(self, artifact: Artifact, jobs: Callable[[], int]) -> dict[Part, Wheel]:
        """The extension's wheel, then any parent's. `jobs` says how many compiles fit by then."""
        (compilation,) = artifact.compilations
        cell, root, runner = compilation.cell, self.snapshot.root, self.installer.uv.runner
        backend = self._set_up(compilation)
        with self.log.stage("preflight"):
            backend.preflight()
        if artifact.parent:  # it is quick, and can show that the compile would be in vain
            with self.log.stage("parent"):
                pure = Wheel.read(self._set_up(artifact.parent).build_wheel())
                parent.check_agreement(pure, self.installer, self._venv("smoke"), root)
        with (
            self.log.stage(f"compile with {backend.toolchain}"),
            smoke.preparing(self.installer, self.folder / "smoke-env") as wait_for_smoke_venv,
        ):
            compiled = backend.build_wheel(jobs())
            wait_for_smoke_venv()
        with self.log.stage("repair"):
            repair = Repair(cell, self.folder, backend.toolchain, self.snapshot, runner)
            wheel = repair.extension(compiled)
            if artifact.parent:
                return {
                    "extension": wheel,
                    "parent": repair.parent(pure, artifact.parent.cell, wheel),
                }
            return {"extension": wheel}

    def check(self, wheels: Sequence[Wheel], wanted: Collection[CheckId]) -> Iterator[Check]:
        """Check the final bytes. The first check that fails raises CheckFailedError."""
        cell = self.installer.cell
        if CheckId.AUDIT in wanted:
            with self.log.stage("audit"):
                yield audit_build(cell, wheels[0], self._venv("build").site_packages, self.log)
        with self.log.stage("smoke"):
            installed = smoke.install(wheels, self.installer, self._venv("smoke"))
            seen = smoke.observe(installed, on_old_glibc=CheckId.GLIBC in wanted)
            yield from smoke.judge(installed, seen)
        if CheckId.TESTS in wanted:
            with self.log.stage("test"):
                yield smoke.run_tests(installed, seen, self.installer, self.snapshot.root)
        if CheckId.GPU in wanted:
            yield smoke.judge_gpu(cell, seen)
        if CheckId.FLOOR in wanted and cell.floor and cell.exact_torch not in wheels[0].requires:
            with self.log.stage(f"smoke on torch {cell.floor.release}"):
                yield from smoke.on_floor(wheels[0], cell.floor, self.installer, self.folder)

    def make_sdist(self, compilation: Compilation, wheel: Wheel, jobs: int) -> tuple[Path, Check]:
        """No list of files can show that an sdist is complete, so it is built from."""
        with self.log.stage(f"sdist of {wheel.name}"):
            backend = self._set_up(compilation)
            backend.preflight()
            time = int(self.snapshot.revision.source_date_epoch)
            file = sdist.finish(backend.build_sdist(), backend.staged, backend.cell, wheel, time)
        with self.log.stage(f"build from {file.name}"):
            sdist.lay_out(file, backend.folder, backend.staged)
            try:
                rebuilt = Wheel.read(backend.build_wheel(jobs, aided=False))
            except BuildError as error:
                raise sdist.blame(backend.cell, error) from None
            return file, sdist.compare(backend.cell, rebuilt, wheel, self.log)

    def resolve(self, artifact: Artifact) -> dict[str, list[dict[str, Any]]]:
        """The packages of each venv that a build would make, by their group in a lock."""
        wanted, at_run_time = {}, [*self.installer.cell.target.test_requires]
        for compilation in filter(None, (*artifact.compilations, artifact.parent)):
            project = compilation.cell.project
            added: list[str] = []
            required = [*project.dependencies]
            if must_ask_backend(compilation.cell):
                # Its setup.py may import torch and look for nvcc, so it gets all that a build gets.
                added, required = self._set_up(compilation).requirements()
            wanted[_GROUPS[compilation.part]] = self.installer.to_build(project) + added
            at_run_time += required
        wanted["smoke"] = self.installer.at_run_time(without_torch(at_run_time))
        with self.log.stage("resolve"):
            folder = self.folder / "resolve"
            return {group: self.installer.resolve(texts, folder) for group, texts in wanted.items()}

    def _set_up(self, compilation: Compilation) -> Backend:
        cell, is_parent = compilation.cell, compilation.part == "parent"
        folder = self.folder / "parent" if is_parent else self.folder
        with self.log.stage("build environment"):
            venv = self.installer.venv(folder / "build-env", _GROUPS[compilation.part])
            venv.sync(self.installer.to_build(cell.project), keep_additions=True)
        with self.log.stage("toolchain"):
            tools = toolchain.provide(cell, folder, venv)
        with self.log.stage("sources"):
            staged = stage_sources(cell, self.snapshot.checkout, folder / "tree", self.log)
        return Backend(cell, folder, staged, venv, tools)

    def _venv(self, group: str) -> Venv:
        return self.installer.venv(self.folder / f"{group}-env", group)
