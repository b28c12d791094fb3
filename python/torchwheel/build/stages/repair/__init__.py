"""From the backend's wheel to the final bytes: true metadata, no path of ours, a true tag."""

import json
import sys
from pathlib import Path

from torchwheel.build import parent
from torchwheel.build.job import Job
from torchwheel.build.provenance import IN_DIST_INFO, IN_PACKAGE, describe_build
from torchwheel.build.stages.repair.linkage import (
    needed_libraries,
    strip_absolute_rpaths,
    tools_path,
)
from torchwheel.build.stages.repair.metadata import rewrite_metadata
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.system import environ, storage
from torchwheel.toolchain import Toolchain
from torchwheel.variants.facts import Provider
from torchwheel.wheel.distribution import Wheel, installs_on


def repair_wheel(job: Job, compiled: Path, toolchain: Toolchain) -> Wheel:
    if not Wheel.read(compiled).libraries:
        raise BuildError(
            f"{compiled.name} holds no compiled library",
            fix="install the library into the package; in CMake: install(TARGETS ... DESTINATION)",
        )
    if not installs_on(compiled.name, job.cell.python):
        raise BuildError(
            f"{compiled.name} does not install on Python {job.cell.python}, which it was built for",
            fix="correct its tag (in scikit-build-core, wheel.py-api), or change `python`",
        )
    tree = _unpack(job, compiled)
    search_folders = strip_absolute_rpaths(job, tree)
    requirement = _torch_requirement(job, tree)
    dist_info, name, version = rewrite_metadata(tree, job.cell, requirement)
    record = describe_build(job, toolchain, name, version, requirement)
    beside_loaders = [loader.with_name(IN_PACKAGE) for loader in tree.rglob("_loader.py")]
    _write_record(record, dist_info / IN_DIST_INFO, *beside_loaders)
    return _tag_and_vendor(job, _pack(job, tree), search_folders, toolchain.platform_tag)


def finish_parent(job: Job, built: Wheel, extension: Wheel, toolchain: Toolchain) -> Wheel:
    """Give the parent's wheel the extension's suffix, and tie it to that and to its torch."""
    if built.libraries or not any(file.suffix == ".py" for file in built.files):
        raise BuildError(
            f"the parent's wheel, {built.path.name}, is not a pure-Python package",
            fix="have its pyproject name its package, and move compiled code to the extension",
        )
    cell, own_job = job.cell, job.for_parent()
    limits = parent.own_torch_limits(cell, job.root, built.requires)
    requirement = parent.torch_requirement(cell, limits, extension)
    requires = parent.with_extension(built.requires, cell, job.root, extension)
    tree = _unpack(own_job, built.path)
    dist_info, name, version = rewrite_metadata(tree, own_job.cell, requirement, requires)
    _write_record(
        describe_build(job, toolchain, name, version, requirement), dist_info / IN_DIST_INFO
    )
    return Wheel.read(_pack(own_job, tree))


def _unpack(job: Job, wheel: Path) -> Path:
    folder = storage.emptied(job.folder / "repair") / "unpacked"
    _run_tool(job, "wheel", "unpack", wheel, "--dest", folder)
    return next(folder.iterdir())


def _pack(job: Job, tree: Path) -> Path:
    _run_tool(job, "wheel", "pack", tree, "--dest-dir", job.folder / "repair")
    return next((job.folder / "repair").glob("*.whl"))


def _write_record(record: dict[str, object], *paths: Path) -> None:
    for path in paths:
        path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def _torch_requirement(job: Job, tree: Path) -> str:
    """The stable ABI does not bridge CUDA's majors, and a later torch may bring another."""
    cell = job.cell
    cuda = sorted(filter(Provider.CUDA.provides, needed_libraries(tree)))
    if cell.target.stable_abi and cuda:
        job.note(
            f"the wheel requires {cell.exact_torch} in spite of the stable ABI, because it needs "
            f"{', '.join(cuda)}, which another torch may not bring; link statically to lift that"
        )
        return cell.exact_torch
    return cell.torch_requirement


def _tag_and_vendor(job: Job, wheel: Path, search_folders: list[str], tag: str) -> Wheel:
    provided = [pattern for provider in Provider for pattern in provider.patterns]
    excludes = [f"--exclude={pattern}" for pattern in (*provided, *job.cell.target.no_vendor)]
    output = wheel.parent / "final"
    libraries = environ.search_path(*search_folders, job.cell.target.env.get("LD_LIBRARY_PATH"))
    arguments = ["repair", "--only-plat", *excludes, "--wheel-dir", str(output), str(wheel)]
    _run_tool(job, "auditwheel", *arguments, f"--plat={tag}", AUDITWHEEL_LD_LIBRARY_PATH=libraries)
    (final,) = output.glob("*.whl")
    return Wheel.read(final)


def _run_tool(job: Job, module: str, *arguments: str | Path, **env: str) -> None:
    """From the job's folder, where nothing of the project's can stand in for the module."""
    env = environ.inherited() | {"PATH": tools_path(), "PYTHONUTF8": "1"} | env
    env["SOURCE_DATE_EPOCH"] = job.revision.source_date_epoch
    done = job.runner.run([sys.executable, "-m", module, *arguments], env=env, cwd=job.folder)
    if not done.ok:
        raise diagnose(f"`{module} {arguments[0]}` failed", done)
