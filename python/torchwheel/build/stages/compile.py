"""Have the project's own backend compile the staged tree, in a build folder that is kept."""

import contextlib
import importlib.metadata
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder

from torchwheel.build.job import Job
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import DiskFullError, diagnose
from torchwheel.install.venv import Venv
from torchwheel.plan.project import is_torch
from torchwheel.system import environ, storage
from torchwheel.toolchain import Toolchain
from torchwheel.wheel.distribution import Wheel

_Settings = dict[str, str | list[str]]
_SETUP_CMAKE = Path(__file__).with_name("setup.cmake")
# The settings of scikit-build-core that can add a build requirement, as keys or as variables.
_ADDS = re.compile(r"(cmake|ninja).(minimum.)?version|build.requires", re.IGNORECASE)


def compile_wheel(job: Job, staged: Path, venv: Venv, toolchain: Toolchain, jobs: int) -> Path:
    """Returns the wheel as the backend made it."""
    with _backend(job, staged, venv, toolchain, jobs) as (builder, settings, _):
        wheel = builder.build("wheel", storage.emptied(job.folder / "compiled"), settings)
    if flag := _native_flag(job.folder / "build", environ.build_flags() | job.variables()):
        job.note(f"{flag} tunes the wheel to this machine's CPU; it may crash on others")
    return Path(wheel)


def compile_unaided(job: Job, staged: Path, venv: Venv, toolchain: Toolchain, jobs: int) -> Path:
    """The same, without the variables and the CMake helper that only torchwheel provides."""
    with _backend(job, staged, venv, toolchain, jobs, aided=False) as (builder, settings, _):
        return Path(builder.build("wheel", storage.emptied(job.folder / "compiled"), settings))


def make_sdist(job: Job, staged: Path, venv: Venv, toolchain: Toolchain) -> Path:
    """Returns the sdist as the backend made it. A `setup.py` looks for compilers even for this."""
    with _backend(job, staged, venv, toolchain, 1) as (builder, _, _):
        venv.add(sorted(t for t in builder.get_requires_for_build("sdist") if not is_torch(t)))
        return Path(builder.build("sdist", storage.emptied(job.folder / "compiled")))


def must_ask_backend(job: Job) -> bool:
    """Whether it may know of a requirement that the pyproject does not list."""
    names = [*job.cell.target.config_settings, *environ.inherited(), *job.variables()]
    return not job.cell.project.is_static or any(map(_ADDS.search, names))


def ask_backend(
    job: Job, staged: Path, venv: Venv, toolchain: Toolchain
) -> tuple[list[str], list[str]]:
    """What the backend adds to the build requirements, and what the wheel will require."""
    with _backend(job, staged, venv, toolchain, 1) as (builder, settings, added):
        folder = storage.emptied(job.folder / "compiled")
        if dist_info := builder.prepare("wheel", folder, settings):
            return added, importlib.metadata.Distribution.at(dist_info).requires or []
        return added, [*Wheel.read(Path(builder.build("wheel", folder, settings))).requires]


@contextlib.contextmanager
def _backend(  # noqa: PLR0913
    job: Job, staged: Path, venv: Venv, toolchain: Toolchain, jobs: int, *, aided: bool = True
) -> Iterator[tuple[ProjectBuilder, _Settings, list[str]]]:
    """The backend, its settings, and the requirements that were installed at its request."""
    build_folder = job.folder / "build"
    env = _environment(job, venv, toolchain, build_folder) | _parallelism(jobs)
    settings = _config_settings(job, toolchain, os.path.relpath(build_folder, staged))
    if not aided:
        env = {name: value for name, value in env.items() if not name.startswith("TORCHWHEEL_")}
        settings.pop("cmake.define.CMAKE_PROJECT_TOP_LEVEL_INCLUDES", None)

    def run_hook(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        done = job.runner.run(cmd, env=env | dict(extra_environ or {}), cwd=Path(cwd or staged))
        if not done.ok:
            raise diagnose("the build failed", done)

    made_from = storage.digest(
        job.folder, venv.source.identity, venv.python.resolve(), repr(toolchain),
        settings, job.variables(), environ.build_flags(),
    )  # fmt: skip
    with _kept(build_folder, made_from), _translated_errors():
        _forget_options_if_edited(build_folder, staged)
        builder = ProjectBuilder(staged, str(venv.python), run_hook)
        wanted = builder.get_requires_for_build("wheel", settings) if must_ask_backend(job) else ()
        venv.replace_additions(added := sorted(text for text in wanted if not is_torch(text)))
        yield builder, settings, added


def _environment(job: Job, venv: Venv, toolchain: Toolchain, build_folder: Path) -> dict[str, str]:
    env = toolchain.applied_to(venv.environ() | job.variables())
    torch_cmake = venv.site_packages / "torch" / "share" / "cmake"
    env |= {
        "PATH": environ.search_path(venv.bin, env["PATH"]),
        "CMAKE_PREFIX_PATH": environ.search_path(torch_cmake, env.get("CMAKE_PREFIX_PATH")),
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        "DIST_EXTRA_CONFIG": str(_setuptools_config(job, build_folder)),
        # A staged tree that has no history must not pass for the repository around it.
        "GIT_CEILING_DIRECTORIES": str(job.folder),
    }
    if archs := job.cell.target.archs:
        env["CUDAARCHS"] = ";".join(arch.cmake for arch in archs)
    return env


def _parallelism(jobs: int) -> dict[str, str]:
    return {"MAX_JOBS": str(jobs), "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs)}


def _setuptools_config(job: Job, build_folder: Path) -> Path:
    """Keep setuptools' objects outside the staged tree, which is swept before each build."""
    config, temp = job.folder / "setuptools.cfg", str(build_folder).replace("%", "%%")
    storage.write_atomically(config, f"[build]\nbuild_temp = {temp}/objects\n")
    return config


def _config_settings(job: Job, toolchain: Toolchain, build_folder: str) -> _Settings:
    ours = {}
    if job.cell.project.uses_scikit_build_core:
        defines = {"CMAKE_PROJECT_TOP_LEVEL_INCLUDES": _SETUP_CMAKE}
        if toolchain.toolkit:
            defines["CUDA_TOOLKIT_ROOT_DIR"] = toolchain.toolkit.home  # for find_package(Torch)
        ours = {f"cmake.define.{name}": str(path) for name, path in defines.items()}
        ours["build-dir"] = build_folder
    return {**job.cell.target.config_settings, **ours}


@contextlib.contextmanager
def _kept(folder: Path, made_from: str) -> Iterator[None]:
    """Reuse the folder only if its inputs are the same, and its last build was not cut short.

    After an error or Ctrl-C the tools have cleaned up; after `kill -9` or a full disk, not.
    """
    stamp = folder / "torchwheel-inputs"
    if storage.read_stamp(stamp) != made_from:
        storage.emptied(folder)
    stamp.unlink(missing_ok=True)
    sound = True
    try:
        yield
    except (BuildError, OSError) as error:
        sound = isinstance(error, BuildError) and not isinstance(error, DiskFullError)
        raise
    finally:
        if sound:
            storage.write_atomically(stamp, made_from)


def _forget_options_if_edited(build_folder: Path, staged: Path) -> None:
    """CMake's cache outlives a changed default, define or variable. The objects can stay."""
    names = (path for path in staged.rglob("*") if environ.BUILD_SCRIPT.search(path.name))
    scripts = sorted(filter(Path.is_file, names))
    current = storage.digest([*map(storage.sha256_of, scripts)], environ.named_in(scripts))
    stamp = build_folder / "torchwheel-scripts"
    if storage.read_stamp(stamp) != current:
        (build_folder / "CMakeCache.txt").unlink(missing_ok=True)
        storage.write_atomically(stamp, current)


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


def _native_flag(build_folder: Path, env: Mapping[str, str]) -> str | None:
    records = [
        *build_folder.glob("compile_commands.json"),
        *build_folder.glob("objects/build.ninja"),
    ]
    texts = [path.read_text(encoding="utf-8", errors="replace") for path in records]
    texts += [value for name, value in env.items() if name.endswith("FLAGS")]
    found = re.search(r"-m(arch|cpu)=native", " ".join(texts))
    return found and found[0]
