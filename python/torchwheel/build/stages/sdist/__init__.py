"""From the backend's sdist to one that plain pip turns into the distribution that it is named for.

A wheel can be renamed once it is built. An sdist has to give the new name when it is built.
"""

import gzip
import re
import shutil
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.build.declared import is_own_torch
from torchwheel.build.preamble import copy_preambles, preambles_in
from torchwheel.build.stages.sdist.identity import Identity, rewrite
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import MachineError
from torchwheel.plan import Cell, Check, CheckId, with_torch
from torchwheel.plan.config.sources import cmake_variable
from torchwheel.system import Log, archives, storage
from torchwheel.wheel.archive import BUILD_INFO_IN_PACKAGE
from torchwheel.wheel.built import Wheel
from torchwheel.wheel.contents import read_contents

_LENT_HELPER = re.compile(r"could not find requested file:\s+TorchWheel\b")
_INCLUDE_IT = {
    "scikit_build_core.build": "sdist.include in [tool.scikit-build]",
    "hatchling.build": "[tool.hatch.build.targets.sdist]",
    "setuptools.build_meta": "MANIFEST.in",
}


def model_of(wheel: Wheel, cell: Cell) -> Wheel:
    """What the sdist has to yield. Of a bundle that is one build, which works on one torch."""
    if not cell.parts or not wheel.libraries:
        return wheel
    own = with_torch([*filter(is_own_torch, wheel.requires)], cell.exact_torch)
    others = (text for text in wheel.requires if not is_own_torch(text))
    return replace(wheel.for_torch(cell.torch), requires=(*own, *others))


def finish(made: Path, staged: Path, cell: Cell, wheel: Wheel, time: int) -> Path:
    """Give the backend's sdist the wheel's name, public version and requirements."""
    folder, identity = storage.emptied(made.parent.with_name("final")), Identity.of(wheel)
    tree = _unpack(made, folder / "tree")
    # Git ignores the staged pyproject, and a backend that follows git's rules leaves it out.
    if (staged / "pyproject.toml").is_file() and not (tree / "pyproject.toml").exists():
        shutil.copyfile(staged / "pyproject.toml", tree / "pyproject.toml")
    rewrite(tree, cell, identity)
    copy_preambles(wheel, tree)
    return _pack(tree, folder / f"{identity.stem}.tar.gz", time)


def lay_out(sdist: Path, work_folder: Path, staged: Path) -> None:
    """Put the sdist, and nothing else, where the sources were: the compiler's cache knows it."""
    for leftover in ("tree", "build"):
        storage.remove(work_folder / leftover)
    _unpack(sdist, staged)


def blame(cell: Cell, error: BuildError) -> BuildError:
    """Explain a failed build from the sdist, given that the same sources built in the checkout."""
    cause = "most likely it lacks a file, or the build relies on a TORCHWHEEL_ variable"
    fix = _include_it(cell)
    if _LENT_HELPER.search(error.evidence):
        cause = "`include(TorchWheel)` finds the helper only when torchwheel runs the build"
        fix = "run `torchwheel init --helpers`, and include the copy that it makes"
    elif isinstance(error, MachineError):
        cause, fix = error.cause, error.fix
    return BuildError("the sdist cannot build", evidence=error.evidence, cause=cause, fix=fix)


def compare(cell: Cell, rebuilt: Wheel, wheel: Wheel, log: Log) -> Check:
    """A build can succeed and still yield less, as when its sources are found by a pattern."""
    wanted = Identity.of(wheel)
    same_name = canonicalize_name(rebuilt.name) == canonicalize_name(wanted.name)
    if not same_name or Version(rebuilt.version).public != wanted.version:
        raise BuildError(
            f"the sdist of {wanted.name} {wanted.version} builds {rebuilt.name} {rebuilt.version}",
            cause="pip refuses an sdist that yields another name or version than its own",
            fix="state the name in [project], and have the version come from a file of the sdist",
        )
    if missing := sorted(str(f) for f in {*wheel.files} - {*rebuilt.files} if not _from_repair(f)):
        raise BuildError(
            f"what the sdist builds lacks {len(missing)} of the files of {wheel.path.name}",
            evidence="\n".join(missing[:10]),
            fix=f"{_include_it(cell)}; if the backend finds the package by name, list the package",
        )
    if hollow := sorted(_with_gpu_code(wheel, cell) - _with_gpu_code(rebuilt, cell)):
        raise BuildError(
            f"the sdist of {wanted.name} builds {', '.join(hollow)} with no GPU code",
            cause="its build takes the GPU's sources only when a TORCHWHEEL_ variable says so",
            fix="have its pyproject ask for them (with the CMake helper, "
            f"cmake.define.TORCHWHEEL_{cell.accelerator.family.upper()} = true), "
            "or set sdist = false",
        )
    built, shipped = ({*map(Requirement, it.dependencies)} for it in (Identity.of(rebuilt), wanted))
    if lacking := sorted(map(str, shipped - built)):
        log.note(f"its backend computes the requirements, and leaves out {', '.join(lacking)}")
    for path in preambles_in(wheel).keys() - preambles_in(rebuilt).keys():
        log.note(f"its {path} is generated, so it lacks the lines that the wheel has at its top")
    target = cell.target
    if target.bundle and wheel.libraries:
        log.note(f"pip builds it for one torch only, so it requires {cell.exact_torch}")
    sources = [cmake_variable(source.name) for source in target.sources]
    if settings := [*target.env, *target.config_settings, *target.libraries, *sources]:
        log.note(f"it was built with {', '.join(settings)}, which its users must give pip too")
    return CheckId.SDIST.passed("builds without torchwheel")


def _with_gpu_code(wheel: Wheel, cell: Cell) -> set[str]:
    if not cell.accelerator.has_gpu:
        return set()
    contents = read_contents(wheel.path, cell.platform)
    libraries = (contents.for_torch(cell.torch) if contents.bundle else contents).libraries
    return {str(it.path) for it in libraries if it.elf.has_gpu_code and not _from_repair(it.path)}


def _from_repair(file: PurePosixPath) -> bool:
    return file.name == BUILD_INFO_IN_PACKAGE or file.parts[0].endswith(".libs")


def _include_it(cell: Cell) -> str:
    backend = cell.project.backend.partition(":")[0]
    return f"add what is missing to {_INCLUDE_IT.get(backend, 'the files of the sdist')}"


def _unpack(sdist: Path, tree: Path) -> Path:
    """Make `tree`, which must not exist, the sdist's top folder."""
    tree.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
        try:
            archives.unpack(sdist, Path(scratch))
        except ValueError as error:
            fix = "leave out links that point outside the project; pip refuses them"
            raise BuildError(f"{sdist.name} cannot be unpacked: {error}", fix=fix) from None
        tops = list(Path(scratch).iterdir())
        if len(tops) != 1 or not (tops[0] / "PKG-INFO").is_file():
            problem = f"{sdist.name} is not one folder with a PKG-INFO, as an sdist must be"
            raise BuildError(problem, fix="upgrade the backend in [build-system]")
        return tops[0].rename(tree)


def _pack(tree: Path, sdist: Path, time: int) -> Path:
    """The same files give the same bytes, so an upload can be resumed from another machine."""

    def normalised(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.mtime, entry.mode = time, 0o755 if entry.mode & 0o100 else 0o644
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with (
        gzip.GzipFile(sdist, "wb", mtime=time) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as archive,
    ):
        archive.add(tree, sdist.name.removesuffix(".tar.gz"), filter=normalised)  # in sorted order
    return sdist
