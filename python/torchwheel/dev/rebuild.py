"""The long way: the venvs, the toolchain and the project's own backend, as in a build."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torchwheel import toolchain
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.load.pace import Allowance
from torchwheel.build.matrix import Matrix
from torchwheel.build.pipeline import Pipeline
from torchwheel.build.preamble.own_name import renames_of
from torchwheel.build.stages.compile import Backend
from torchwheel.dev import database, edits, failure, inputs, variables
from torchwheel.dev.installing import Layout, install_wheels
from torchwheel.dev.journal import Journal
from torchwheel.dev.place import Place, State, stamp
from torchwheel.dev.recipe import Deduction, compiled_from
from torchwheel.dev.update import Options
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install import Venv
from torchwheel.install.pylock import lock_path
from torchwheel.plan import Artifact, Cell, require_projects, without_torch
from torchwheel.plan.placeholders import PROJECT, without_build_variables
from torchwheel.system import Progress, environ, locks, storage
from torchwheel.wheel.built import Wheel


def rebuild(place: Place, options: Options, progress: Progress) -> State:
    workspace, root = place.workspace, place.workspace.root
    settings = IndexSettings.from_environment(options.find_links, offline=options.offline)
    matrix = Matrix(workspace, settings, progress, options.jobs, options.locked)
    configured = {str(it): stamp(it) for it in (root / "torchwheel.toml", root / "pyproject.toml")}
    require_projects([cell := place.cell()])
    if options.locked:  # git may ignore it
        lock = lock_path(root, cell)
        configured[str(lock)] = stamp(lock)
    toolchain.require(cell.at({PROJECT: root}))
    site_packages = place.venv / "lib" / f"python{cell.python}" / "site-packages"
    place.forget()
    with locks.in_use(workspace.folder, storage.cache_folder()), place.changing(site_packages):
        try:
            state = _Rebuild(place, cell, matrix).run(options)
        finally:
            progress.finish(cell.id)
            for folder in (place.folder, place.folder / "parent"):
                storage.remove(folder / "compiled")  # unchecked, so nobody is to find it
    state.others |= configured
    state.variables, state.environ = variables.of_the_build(state), variables.of_all()
    place.save(state)
    return state


class _Rebuild:
    def __init__(self, place: Place, cell: Cell, matrix: Matrix) -> None:
        self._place, self._cell, self._matrix = place, cell, matrix
        root, work = place.workspace.root, place.folder
        self._source = Path(os.path.commonpath([it.folder for it in cell.projects]))
        local = {
            os.path.normpath(root / it.path): str(work / "sources" / it.name)
            for it in cell.target.sources
            if it.path
        }
        # Before anything is copied, so that an edit made during the build counts as a new one.
        files = edits.listed(root, self._source, cell.target.include, local)
        self._stamps = {name: stamp(name) for name in files}
        self._snapshot = Snapshot.take(root, cell, [root / database.NAME])
        self._trees = {str(self._snapshot.checkout.top): str(work / "tree"), **local}
        self._journal = Journal(work)

    def run(self, options: Options) -> State:
        with failure.explained(self._place, self._trees):
            return self._run(options)

    def _run(self, options: Options) -> State:
        place, cell, root = self._place, self._cell, self._place.workspace.root
        pipeline = self._matrix.pipeline(cell, self._snapshot, place.name, [])
        backend, wheels = self._compile(pipeline)
        installer, log = pipeline.installer, pipeline.log
        with log.stage("install"):
            venv = installer.venv(place.venv, "smoke")
            required = [text for wheel in wheels for text in wheel.requires]
            required += [*cell.target.add_dependencies, *cell.target.test_requires]
            required = installer.at_run_time(without_torch(required), wheels[0].name)
            venv.sync(required, is_in_use=True)
            files = install_wheels([wheel.path for wheel in wheels], venv, root)
            layout = Layout.of(venv.site_packages, files, self._states())
            copies = {venv.site_packages / member for member in layout.originals}
            built = [it for it in files if it not in copies and ".dist-info/" not in str(it)]
            around = [*map(str, backend.toolchain.around([]))]
            recipe = Deduction(self._journal, venv, built).recipe(around)
            for product in (it for it in recipe.products if it.run_path):
                product.install(recipe.patchelf, venv.uv.runner, Path(product.installed))
            recipe.save(place)
            layout.follow_checkout(
                self._renames(wheels), needs_torch=cell.target.import_torch_first
            )
            exports = self._exports(backend, venv)
            commands = database.Database(self._journal, backend.toolchain, self._trees, exports)
            database.offer(commands.write(), place.workspace)
        tools = [it.resolve() for it in (place.folder / "toolchain").iterdir() if it.is_symlink()]
        others = [
            venv.python,
            backend.venv.python,
            *cell.pyprojects,
            *map(Path, pipeline.outside_files),
        ]
        others += [it / ".complete" for it in tools] + [venv.site_packages / "torch/version.py"]
        shipped = set(map(str, layout.originals.values()))
        return State(
            options.identity(place), str(self._source), [*cell.target.include], self._trees,
            self._stamps, {str(it): stamp(it) for it in others if str(it) not in self._stamps},
            self._read(layout, shipped), sorted(shipped), [f"{it}/" for _, it in layout.folders],
            exports, str(venv.site_packages), bool(recipe.steps),
        )  # fmt: skip

    def _compile(self, pipeline: Pipeline) -> tuple[Backend, list[Wheel]]:
        """The extension's wheel, and then any parent's."""
        artifact = Artifact((self._cell,))
        (extension,), parent = artifact.compilations, artifact.parent
        with pipeline.log.stage("build environment"):
            for compilation in filter(None, (extension, parent)):
                self._journal.watch(pipeline.build_env(compilation))
        with self._journal.kept():
            (backend := pipeline.set_up(extension)).preflight()
            pure = [pipeline.set_up(parent).build_wheel()] if parent else []
            with pipeline.log.stage(f"compile with {backend.toolchain}"):
                allowance = Allowance(self._matrix.jobs)
                backend, compiled, *_ = pipeline.compile(extension, backend, allowance)
                backend.review(Wheel.read(compiled))
        return backend, [*map(Wheel.read, [compiled, *pure])]

    def _states(self) -> dict[Path, str]:
        top = self._snapshot.checkout.top
        return {Path(os.path.normpath(top / k)): v for k, v in self._snapshot.states.items()}

    def _read(self, layout: Layout, shipped: set[str]) -> list[str]:
        """The files whose edits only the backend can follow."""
        of_parent = {str(self._snapshot.checkout.top): str(self._place.folder / "parent" / "tree")}
        names = {it.name for it in layout.members if it not in layout.originals}
        read = [str(path) for it, path in layout.originals.items() if it.name != path.name]
        states, staged = self._states(), dict[str, Path]()
        for path, state in states.items():
            copies = edits.copies_of(name := str(path), self._trees)
            staged |= dict.fromkeys(map(str, copies), path)
            everywhere = map(str, (*copies, *edits.copies_of(name, of_parent)))
            seen = [self._journal.read[it] for it in everywhere if it in self._journal.read]
            is_used = any(seen) or (name not in shipped and (seen or path.name in names))
            is_altered = any(it.is_file() and storage.state_of(it) != state for it in copies)
            if (is_used and not edits.PROSE.search(name)) or (is_altered and not path.is_symlink()):
                read.append(name)
        compiled = {it for _, files in compiled_from(self._place.folder) for it in files}
        return sorted({*read, *map(str, inputs.indirect(states, staged, compiled))})

    def _renames(self, wheels: Sequence[Wheel]) -> dict[str, str]:
        """Only scikit-build-core is told the target's name. The others keep the project's own."""
        renames: dict[str, str] = {}
        for project, wheel in zip(self._cell.projects, wheels, strict=True):
            if project.name and project.name != wheel.name:
                renames |= renames_of(replace(self._cell, project=project), project.name)
        return renames

    def _exports(self, backend: Backend, venv: Venv) -> dict[str, str]:
        """What a command is given: the venv, the toolchain for what it compiles, and `env`."""
        cell, tools = self._cell, storage.emptied(self._place.folder / "tools")
        for program in (backend.venv.bin / name for name in ("ninja", "cmake")):
            if program.exists():
                (tools / program.name).symlink_to(program)
        own = replace(cell, target=without_build_variables(cell.target))
        told: Mapping[str, str] = own.at({PROJECT: self._place.workspace.root}).variables
        env = replace(backend.toolchain, hidden=None).applied_to(told)
        return env | {
            "PATH": environ.search_path(venv.bin, tools, env["PATH"]),
            "VIRTUAL_ENV": str(venv.path),
            "PYTHONPYCACHEPREFIX": str(venv.bytecode),
            "PY_IGNORE_IMPORTMISMATCH": "1",  # pytest finds a package's own tests in the checkout
        }
