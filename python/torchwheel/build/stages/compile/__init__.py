"""Have the project's own backend compile the staged tree, with the cell's toolchain."""

import contextlib
import functools
import importlib.metadata
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder
from pyproject_hooks import BuildBackendWarning

from torchwheel.build.load.pace import Pace
from torchwheel.build.stages.compile import fetch_content, instructions, left_out, registrations
from torchwheel.build.stages.compile.objects import BuildFolder
from torchwheel.build.stages.compile.own_python import foretold_metadata, refuse_excluded_python
from torchwheel.build.variables import Variables
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.install import Venv
from torchwheel.plan import Cell, without_torch
from torchwheel.plan.config.sources import cmake_variable
from torchwheel.plan.config.values import JOB_VARIABLES
from torchwheel.system import Command, Log, environ, storage, value_at
from torchwheel.toolchain.compiles import Compiles
from torchwheel.toolchain.linker import Links
from torchwheel.toolchain.model import Toolchain
from torchwheel.wheel.archive import open_archive
from torchwheel.wheel.built import Wheel

# A backend's warnings are for its own developers. What it prints is in the log.
warnings.filterwarnings("ignore", category=BuildBackendWarning)

_Settings = dict[str, str | list[str]]
_SETUP_CMAKE = Path(__file__).with_name("setup.cmake")
# The settings of scikit-build-core that can add a build requirement, as keys or as variables.
_ADDS = re.compile(r"(cmake|ninja).(minimum.)?version|build.requires", re.IGNORECASE)
_ONE_AT_A_TIME = Pace()
_DEFINE = re.compile(r"-D([^:=]+)")


def must_ask_backend(cell: Cell) -> bool:
    """Whether it may know of a requirement that the pyproject does not list."""
    names = [*cell.target.config_settings, *environ.inherited(), *cell.variables]
    return not cell.project.is_static or any(map(_ADDS.search, names))


@dataclass(frozen=True)
class Backend:
    """A project's build backend, ready to work on the `staged` tree and to write in `folder`."""

    cell: Cell
    folder: Path
    staged: Path
    venv: Venv
    toolchain: Toolchain
    variables: Variables
    sources: Mapping[str, Path]
    outside_files: dict[str, str]  # it adds the hash of each that a compiler reads
    trusts_cache: bool = True
    _outputs: list[str] = field(default_factory=list)  # of each command that has ended well

    @property
    def _log(self) -> Log:
        return self.venv.uv.runner.log

    def before_build(self, staged_root: Path) -> None:
        self._run(
            "before-build failed", self.cell.target.before_build, self._environ(), staged_root
        )

    def preflight(self) -> None:
        self.toolchain.toolkit.preflight(
            self.cell, self.toolchain, self.folder, self.venv.uv.runner
        )

    def cluster_jobs(self) -> int | None:
        cache = self.toolchain.cache
        return cache.cluster_jobs(self.venv.uv.runner, self._environ()) if cache else None

    def build_wheel(
        self, pace: Pace = _ONE_AT_A_TIME, *, aided: bool = True, keeps_objects: bool = False
    ) -> Path:
        """Unaided, it lacks the variables and the CMake helper that only torchwheel provides."""
        with contextlib.ExitStack() as stack:
            stack.callback(Compiles(self.folder).keep)  # a build that fails leaves objects too
            stack.callback(self._note_gpu_answers)  # what it was told of GPUs may be why it failed
            hooks = self._hooks(pace, aided=aided, keeps_objects=keeps_objects)
            builder, settings, _ = stack.enter_context(hooks)
            file = Path(builder.build("wheel", storage.emptied(self.folder / "compiled"), settings))
        with open_archive(file) as archive:
            refuse_excluded_python(archive.metadata(), self.cell)
        return file

    def review(self, wheel: Wheel) -> instructions.Instructions:
        """Judge what the compilers and the linker were seen to do for a wheel."""
        work, log = self.folder.resolve(), self._log
        links = Links(self.folder).behind([library.name for library in wheel.libraries])
        self._explain_left_out(wheel)
        registrations.refuse_dropped(links, work, log)
        seen = instructions.review(links, Compiles(self.folder).flags(), work, self._environ())
        if flag := seen.native_flag:
            log.note(
                f"{flag} tunes the wheel to this machine's CPU; it may crash on others. To have "
                'the managed compiler replace it, set march-native = "x86-64-v2"'
            )
        return seen

    def _explain_left_out(self, wheel: Wheel) -> None:
        build = left_out.EndedBuild(
            self.cell, self.staged, self.venv, self._environ(), self._outputs[-1]
        )
        if not wheel.libraries:
            if error := build.error(wheel.path.name, has_linked=Links(self.folder).has_library()):
                raise error
        elif note := build.note():
            self._log.note(note)

    def build_sdist(self) -> Path:
        with self._hooks() as (builder, _, _):
            self.venv.add(sorted(without_torch(builder.get_requires_for_build("sdist"))))
            return Path(builder.build("sdist", storage.emptied(self.folder / "compiled")))

    def requirements(self) -> tuple[list[str], list[str]]:
        """What the backend adds to the build requirements, and what the wheel will require."""
        with self._hooks() as (builder, settings, added):
            output = storage.emptied(self.folder / "compiled")
            if dist_info := builder.prepare("wheel", output, settings):
                return added, importlib.metadata.Distribution.at(dist_info).requires or []
            return added, [*Wheel.read(Path(builder.build("wheel", output, settings))).requires]

    @contextlib.contextmanager
    def _hooks(
        self, pace: Pace = _ONE_AT_A_TIME, *, aided: bool = True, keeps_objects: bool = False
    ) -> Iterator[tuple[ProjectBuilder, _Settings, list[str]]]:
        """The hooks, their settings, and the requirements that were installed at their request."""
        venv, settings = self.venv, self._settings()
        trees = [self.folder / "tree", *self.sources.values()]
        build_folder = BuildFolder(self.folder, trees, self._place_of_build_folder())
        env = self._environ_of_hooks(pace, build_folder)
        if not aided:
            env = {name: value for name, value in env.items() if not name.startswith("TORCHWHEEL_")}
            settings.pop("cmake.define.CMAKE_PROJECT_TOP_LEVEL_INCLUDES", None)

        def run_hook(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            hook_env = env | dict(extra_environ or {})
            self._run("the build failed", cmd, hook_env, Path(cwd or self.staged))

        with _translated_errors():
            builder = ProjectBuilder(self.staged, str(venv.python), run_hook)
            added = []
            if must_ask_backend(self.cell):
                added = sorted(without_torch(builder.get_requires_for_build("wheel", settings)))
                refuse_excluded_python(foretold_metadata(self._outputs[-1], self.staged), self.cell)
        venv.replace_additions(added)
        made_from = self._objects_depend_on(settings)
        with (
            build_folder.used(made_from if keeps_objects else None, self.outside_files),
            _translated_errors(),
        ):
            yield builder, settings, added

    def _note_gpu_answers(self) -> None:
        if note := self.toolchain.toolkit.answered(self.cell, self.folder):
            self._log.note(note)

    def _run(self, problem: str, command: Command, env: dict[str, str], cwd: Path) -> None:
        uv = self.venv.uv
        env = fetch_content.without_network(env) if uv.settings.offline else env
        env = self.toolchain.toolkit.answering(env, self.cell, self.folder, self.venv)
        done = uv.runner.run(self.toolchain.around(command), env=env, cwd=cwd)
        if not done.ok:
            download = fetch_content.failed_download(done, offline=uv.settings.offline)
            raise download or diagnose(problem, done)
        self._outputs.append(done.output)

    def _environ(self) -> dict[str, str]:
        # Setuptools' objects go outside the staged tree, where they can be kept.
        config, build = self.folder / "setuptools.cfg", str(self.folder / "build")
        storage.write_atomically(
            config, f"[build]\nbuild_temp = {build.replace('%', '%%')}/objects\n"
        )
        env = self.toolchain.applied_to(
            self.venv.environ(self.variables.environ()) | self.cell.variables
        )
        env = fetch_content.with_sources(env, self.sources, self.folder)
        torch_cmake = self.venv.site_packages / "torch" / "share" / "cmake"
        return env | {
            "PATH": environ.search_path(self.venv.bin, env["PATH"]),
            "CMAKE_PREFIX_PATH": environ.search_path(torch_cmake, env.get("CMAKE_PREFIX_PATH")),
            "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
            "DIST_EXTRA_CONFIG": str(config),
            # A staged tree that has no history must not pass for the repository around it.
            "GIT_CEILING_DIRECTORIES": str(self.folder),
        }

    def _environ_of_hooks(self, pace: Pace, build_folder: BuildFolder) -> dict[str, str]:
        env = self._environ() | dict.fromkeys(JOB_VARIABLES, str(pace.jobs))
        if pace.threads > 1:  # not on the command line, which ninja and the caches compare
            others = env.get("NVCC_PREPEND_FLAGS", "")
            env["NVCC_PREPEND_FLAGS"] = f"--threads={pace.threads} {others}"
        env.pop("SKBUILD_BUILD_DIR", None)  # `_settings` has the last word
        return env | self.toolchain.cache_variables(build_folder.layout, trusted=self.trusts_cache)

    def _objects_depend_on(self, settings: _Settings) -> str:
        """A hash of all, besides the sources, whose change makes the kept objects useless."""
        venv = self.venv
        place = [self.folder, venv.source.identity, venv.python.resolve(), venv.packages()]
        build = [repr(self.toolchain), settings, self.cell.variables, self.sources]
        variables = [self.variables.settings, self.variables.of_the_machine]
        return storage.digest(*place, *build, *variables)

    def _settings(self) -> _Settings:
        settings = dict(self.cell.target.config_settings)
        if self.cell.project.uses_scikit_build_core:
            settings = self._args_that_yield_to(settings) | settings
            defines = {"CMAKE_PROJECT_TOP_LEVEL_INCLUDES": _SETUP_CMAKE}
            defines |= self.toolchain.toolkit.cmake_defines
            # These hold also if the project names a toolchain file of its own.
            defines |= {cmake_variable(k): it for k, it in self.sources.items() if "." not in k}
            settings |= {f"cmake.define.{name}": str(path) for name, path in defines.items()}
            ours = os.path.relpath(self.folder / "build", self.staged)
            settings["build-dir"] = self._own_build_dir or ours
        return settings

    def _args_that_yield_to(self, settings: _Settings) -> _Settings:
        """A -D in the pyproject's `cmake.args` would silently undo a target's `cmake.define`."""
        listed = value_at(self.cell.project.tool, "scikit-build", "cmake", "args")
        args = [*map(str, listed)] if isinstance(listed, list) else []
        again = [
            f"-D{defined[1]}={value if isinstance(value, str) else ';'.join(value)}"
            for defined in filter(None, map(_DEFINE.match, args))
            if (value := settings.get(f"cmake.define.{defined[1]}")) is not None
        ]
        return {"cmake.args": args + again} if again else {}

    @functools.cached_property
    def _own_build_dir(self) -> str | None:
        """Scikit-build-core's `build-dir`, if the project sets one that can be swept."""
        cell = self.cell
        chosen = (
            cell.target.env.get("SKBUILD_BUILD_DIR")
            or cell.target.config_settings.get("build-dir")
            or value_at(cell.project.tool, "scikit-build", "build-dir")
        )
        if not (chosen and cell.project.uses_scikit_build_core):
            return None
        if Path(os.path.normpath(self.staged / str(chosen))).is_relative_to(self.folder / "tree"):
            return str(chosen)
        self._log.note(
            f"`build-dir` {chosen} is not used: outside the project, it could hold stale objects"
        )
        return None

    def _place_of_build_folder(self) -> Path:
        """The project's own, up to a placeholder. If sources are there, no object is kept."""
        fixed = re.sub(r"[^/]*\{.*", "", self._own_build_dir or "")
        place = Path(os.path.normpath(self.staged / fixed))
        return self.folder / "build" if os.path.lexists(place) else place


@contextlib.contextmanager
def _translated_errors() -> Iterator[None]:
    """`build` wraps whatever our runner raises, and has errors of its own."""
    try:
        yield
    except (BuildBackendException, BuildException) as error:
        inner = getattr(error, "exception", None)
        if inner and not type(inner).__module__.startswith("pyproject_hooks"):
            raise inner from None
        fix = "check [build-system] in the pyproject"
        raise BuildError(f"the backend cannot be used: {error}", fix=fix) from None
