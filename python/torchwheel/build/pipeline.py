"""The order of the stages. Cells differ only in the data that flows through them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from torchwheel import toolchain
from torchwheel.build import parent
from torchwheel.build.bundle import Merge
from torchwheel.build.bundle.compiled import CompiledPart
from torchwheel.build.final_wheel import FinalWheel
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.load.pace import Allowance, Pace, Paced
from torchwheel.build.load.usage import Usage
from torchwheel.build.stages import sdist, smoke
from torchwheel.build.stages.audit import audit_build
from torchwheel.build.stages.compile import Backend
from torchwheel.build.stages.compile.objects import StaleObjectsError
from torchwheel.build.stages.repair import Repair
from torchwheel.build.stages.smoke import old_cpu
from torchwheel.build.stages.smoke.floor import on_floor
from torchwheel.build.stages.sources import ignored, kernels, stage_sources, third_party
from torchwheel.errors import BuildError
from torchwheel.install import Installer, Venv
from torchwheel.plan import Artifact, Cell, Check, CheckId, Compilation, Operators, WheelRole
from torchwheel.plan.placeholders import (
    LIBRARIES,
    PROJECT,
    Places,
    of_source,
    used_in,
    without_build_variables,
)
from torchwheel.system import Log, storage
from torchwheel.toolchain.libraries import Libraries
from torchwheel.wheel.built import Wheel

GROUP_IN_LOCK = {"extension": "build", "parent": "parent"}  # of each role's build venv


class Compiled(NamedTuple):
    """The backend's own wheel. `backend` is that of the attempt which succeeded."""

    backend: Backend
    wheel: Path
    seconds: float
    usage: Usage


@dataclass(frozen=True)
class Pipeline:
    """The work on the cell of `installer`, done in `folder`."""

    installer: Installer
    snapshot: Snapshot
    folder: Path
    log: Log
    build_tag: str = ""
    trusts_cache: bool = True
    outside_files: dict[str, str] = field(default_factory=dict)  # that the compilers have read
    doubts: set[CheckId] = field(default_factory=set)  # slow checks that the compile gave cause for
    _copied: dict[Path, str] = field(default_factory=dict)  # each file's state when it was staged
    _source_versions: dict[str, str] = field(default_factory=dict)

    @property
    def matches_snapshot(self) -> bool:
        """Whether what was staged is what was fingerprinted."""
        return not self.snapshot.differs_from(self._copied)

    def make(
        self, artifact: Artifact, allowance: Callable[[], Allowance]
    ) -> dict[WheelRole, FinalWheel]:
        """The extension's wheel, then any parent's. `allowance` is asked as the compile begins."""
        (compilation,) = artifact.compilations
        cell, root = compilation.cell, self.snapshot.root
        toolchain.require(cell.at({PROJECT: root}))
        backend = self.set_up(compilation)
        with self.log.stage("preflight"):
            backend.preflight()
        if artifact.parent:  # it is quick, and can show that the compile would be in vain
            with self.log.stage("parent"):
                pure = Wheel.read(self.set_up(artifact.parent).build_wheel())
                parent.check_agreement(pure, self.installer, self._venv("smoke"), root)
        with (
            self.log.stage(f"compile with {backend.toolchain}"),
            smoke.preparing(self.installer, self.folder / "smoke-env") as wait_for_smoke_venv,
        ):
            compiled = self.compile(compilation, backend, allowance())
            if compiled.backend.review(Wheel.read(compiled.wheel)).is_doubtful:
                self.doubts.add(CheckId.OLD_CPU)
            wait_for_smoke_venv()
        with self.log.stage("repair"):
            third_party.keep_downloads(self.folder, self._inputs, self.log)
            repair = self._repair_after(compiled.backend)
            extension = repair.extension(compiled.wheel)
            extension = replace(extension, seconds=compiled.seconds, usage=compiled.usage)
            self._note_left_out(cell, extension.wheel)
            made: dict[WheelRole, FinalWheel] = {"extension": extension}
            if artifact.parent:
                made["parent"] = repair.parent(pure, artifact.parent.cell, extension)
            return made

    def _repair_after(self, backend: Backend) -> Repair:
        return Repair(
            cell=backend.cell,
            folder=self.folder,
            toolchain=backend.toolchain,
            venv=backend.venv,
            snapshot=self.snapshot,
            sources=self._source_versions,
            build_tag=self.build_tag,
        )

    def _note_left_out(self, cell: Cell, wheel: Wheel) -> None:
        """Files of the checkout that the package seems to need, and that its wheel lacks."""
        checkout = self.snapshot.checkout
        ignored.note_left_out(cell, checkout, self.snapshot.root, wheel, self.log)
        kernels.note_left_out(cell, checkout, wheel, self.folder / "build", self.log)

    def compile(self, compilation: Compilation, first: Backend, allowance: Allowance) -> Compiled:
        """Each further attempt starts from a freshly staged tree, and keeps the good objects."""
        unused, paced = [first], self._paced(allowance, first)
        is_cold = not any((self.folder / "build").rglob("*.o"))

        def attempt(pace: Pace) -> tuple[Backend, Path]:
            backend = unused.pop() if unused else self.set_up(compilation)
            return backend, backend.build_wheel(pace, keeps_objects=True)

        try:
            backend, wheel = paced.run(attempt)
        except StaleObjectsError:
            self.log.say("ninja missed a generated file's change, so all is recompiled")
            backend, wheel = paced.run(attempt)
        usage = paced.usage(*backend.toolchain.cache_results())
        paced.learn(is_whole=is_cold and usage.hits <= sum(usage.misses.values()))
        return Compiled(backend, wheel, round(paced.seconds, 1), usage)

    def _paced(self, allowance: Allowance, backend: Backend) -> Paced:
        workspace, cell = storage.Workspace(self.snapshot.root), self.installer.cell
        pace = allowance.pace(workspace, cell, backend.cluster_jobs())
        return Paced(workspace, cell, self.folder, self.log, pace)

    def merge(self, parts: Sequence[CompiledPart]) -> dict[WheelRole, FinalWheel]:
        """A bundle, and then any parent's wheel."""
        cell, runner = self.installer.cell, self.installer.uv.runner
        with self.log.stage("merge"):
            for each in parts:
                self.outside_files.update(each.outside_files)
                self.doubts.update(each.doubts)
            notes = [each.notes for each in parts]
            for part, own in zip(cell.parts, notes, strict=True):
                for note in own:
                    is_everywhere = all(note in others for others in notes)
                    self.log.note(note if is_everywhere else f"for torch {part.torch}: {note}")
            merge = Merge(
                cell, self.folder / "bundle", runner, self.snapshot.revision, self.build_tag
            )
            return merge.of([each.ingredients for each in parts])

    def check(
        self, wheels: Sequence[Wheel], wanted: Collection[CheckId]
    ) -> Iterator[Check | Operators]:
        """Check the final bytes. The first check that fails raises CheckFailedError."""
        installer = self._for_checks()
        cell = installer.cell
        if CheckId.AUDIT in wanted:
            with self.log.stage("audit"):
                venv = self._venv("build")
                if not venv.python.exists():  # it was built elsewhere
                    venv = self._venv("smoke")
                    venv.sync([])
                yield from audit_build(cell, wheels[0], venv.site_packages, self.log)
        has_gpu = False
        for check in smoke.exercise(wheels, installer, self._venv("smoke"), wanted):
            has_gpu |= isinstance(check, Check) and bool(check.gpu)
            yield check
        if CheckId.FLOOR in wanted and cell.floor and cell.exact_torch not in wheels[0].requires:
            with self.log.stage(f"smoke on torch {cell.floor.release}"):
                yield from on_floor(wheels[0], cell.floor, installer, self.folder, has_gpu=has_gpu)

    def check_old_cpu(self, wheels: Sequence[Wheel]) -> Iterator[Check]:
        """Only the `old-cpu` check, for wheels that have had the others."""
        with self.log.stage("smoke on the oldest processor"):
            yield from old_cpu.check(smoke.install(wheels, self._for_checks(), self._venv("smoke")))

    def make_sdist(
        self, compilation: Compilation, wheel: Wheel, allowance: Allowance
    ) -> tuple[Path, Check]:
        """No list of files can show that an sdist is complete, so it is built from."""
        with self.log.stage(f"sdist of {wheel.name}"):
            backend = self.set_up(compilation)
            backend.preflight()
            time = int(self.snapshot.revision.source_date_epoch)
            file = sdist.finish(backend.build_sdist(), backend.staged, backend.cell, wheel, time)

        def attempt(pace: Pace) -> Path:
            sdist.lay_out(file, backend.folder, backend.staged)
            return backend.build_wheel(pace, aided=False)

        with self.log.stage(f"build from {file.name}"):
            try:
                rebuilt = Wheel.read(self._paced(allowance, backend).run(attempt))
            except BuildError as error:
                raise sdist.blame(backend.cell, error) from None
            return file, sdist.compare(backend.cell, rebuilt, wheel, self.log)

    def build_env(self, compilation: Compilation) -> Venv:
        path = self._folder_for(compilation) / "build-env"
        venv = self.installer.venv(path, GROUP_IN_LOCK[compilation.role])
        venv.sync(self.installer.to_build(compilation.cell.project), keep_additions=True)
        return venv

    def set_up(self, compilation: Compilation) -> Backend:
        """The stages before a compile: its venv, sources and toolchain, and `before-build`."""
        cell, is_parent = compilation.cell, compilation.role == "parent"
        folder = self._folder_for(compilation)
        root, checkout, tree = self.snapshot.root, self.snapshot.checkout, folder / "tree"
        staged_root = tree / root.relative_to(checkout.top)
        with self.log.stage("build environment"):
            venv = self.build_env(compilation)
        with self.log.stage("sources"):
            staged, copied = stage_sources(cell, checkout, tree, self.log, self.snapshot.included)
            self._copied.update(copied)
            ignored.note_named_but_ignored(cell.target, root, staged_root, self.log)
            libraries, sources = self._provide_third_party(cell, folder)
            placed = cell.at(_places(staged_root, libraries, sources))
            if venv.uv.settings.offline and not is_parent:
                sources |= third_party.stage_kept_downloads(folder, self._inputs, self.log)
        with self.log.stage("toolchain"):
            tools = toolchain.provide(placed, folder, venv, libraries, self.installer.lock)
        variables = self.snapshot.variables
        self.log.write(
            f"not passed to the build, as no file names them: {' '.join(variables.withheld)}"
        )
        backend = Backend(
            cell=placed,
            folder=folder,
            staged=staged,
            venv=venv,
            toolchain=tools,
            variables=variables,
            sources=sources,
            outside_files=self.outside_files,
            trusts_cache=self.trusts_cache,
        )
        if cell.target.before_build:
            with self.log.stage("before-build"):
                backend.before_build(staged_root)
        if not is_parent:
            ignored.require_matches(cell.target, checkout, tree, staged_root)
        ignored.ship_additions(cell, checkout, tree, staged)
        return backend

    def _folder_for(self, compilation: Compilation) -> Path:
        return self.folder / "parent" if compilation.role == "parent" else self.folder

    def _provide_third_party(
        self, cell: Cell, folder: Path
    ) -> tuple[Libraries | None, dict[str, Path]]:
        uv, lock, root = self.installer.uv, self.installer.lock, self.snapshot.root
        staged = third_party.stage_declared(cell.target.sources, root, folder, uv, lock)
        for name, source in staged.items():
            self._source_versions[name] = source.version
            self._copied.update(source.copied)
        libraries = Libraries.provide(cell, folder / "libraries", uv, lock)
        return libraries, {name: source.folder for name, source in staged.items()}

    def _for_checks(self) -> Installer:
        """Here `{project}` is the checkout, and only what `test-command` names is fetched."""
        cell = self.installer.cell
        target, named = without_build_variables(cell.target), used_in(cell.target.test_command)
        places: Places = {PROJECT: self.snapshot.root}
        if named - {PROJECT}:
            wanted = replace(
                target,
                libraries=target.libraries if LIBRARIES in named else (),
                sources=tuple(it for it in target.sources if of_source(it.name) in named),
            )
            provided = self._provide_third_party(
                replace(cell, target=wanted), self.folder / "for-tests"
            )
            places = _places(self.snapshot.root, *provided)
        return replace(self.installer, cell=replace(cell, target=target).at(places))

    @property
    def _inputs(self) -> str:
        return storage.digest(
            self.snapshot.fingerprint(self.installer.cell), self.snapshot.unversioned
        )

    def _venv(self, group: str) -> Venv:
        return self.installer.venv(self.folder / f"{group}-env", group)


def _places(project: Path, libraries: Libraries | None, sources: Mapping[str, Path]) -> Places:
    places = {PROJECT: project} | {of_source(name): folder for name, folder in sources.items()}
    return places | ({LIBRARIES: libraries.link} if libraries else {})
