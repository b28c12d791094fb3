"""What the libraries in an unpacked wheel need, and where they look for it."""

import os
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from uv import find_uv_bin

from torchwheel.build.job import Job
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.system import environ, storage
from torchwheel.wheel.distribution import ELF_MAGIC


def tools_path() -> str:
    """A PATH that leads to the patchelf that was installed with torchwheel, activated or not."""
    installed = (sysconfig.get_path("scripts"), Path(find_uv_bin()).parent)
    return environ.search_path(*installed, os.environ.get("PATH"))


def needed_libraries(tree: Path) -> set[str]:
    return {name for path in _elf_files(tree) for name in _entries(path, "needed")}


def strip_absolute_rpaths(job: Job, tree: Path) -> list[str]:
    """Remove the builder's paths. Returns those in which a library to vendor may lie."""
    outside, ours = [], (job.folder, storage.cache_folder())
    for path in _elf_files(tree):
        runpath = _entries(path, "runpath")
        folders = [f for entry in runpath or _entries(path, "rpath") for f in entry.split(":")]
        kept = [folder for folder in folders if folder.startswith(("$ORIGIN", "${ORIGIN}"))]
        if kept == folders:
            continue
        outside += [
            folder
            for folder in folders
            if folder.startswith("/") and not any(map(Path(folder).is_relative_to, ours))
        ]
        # RPATH is inherited by what a library needs and RUNPATH is not, so the kind must stay.
        kind = [] if runpath else ["--force-rpath"]
        # Setting it overwrites the old text, which removing it alone would leave in the file.
        _patchelf(job, path, *kind, "--set-rpath", ":".join(kept))
        if not kept:
            _patchelf(job, path, "--remove-rpath")
    return list(dict.fromkeys(outside))


def _patchelf(job: Job, path: Path, *options: str) -> None:
    env = environ.inherited() | {"PATH": tools_path()}
    if not (done := job.runner.run(["patchelf", *options, path], env=env)).ok:
        raise diagnose(f"the RPATH of {path.name} could not be rewritten", done)


def _elf_files(tree: Path) -> Iterator[Path]:
    for path in sorted(filter(Path.is_file, tree.rglob("*"))):
        with path.open("rb") as file:
            is_elf = file.read(len(ELF_MAGIC)) == ELF_MAGIC
        if is_elf:
            yield path


def _entries(path: Path, kind: str) -> list[str]:
    """The texts of one kind of dynamic entry: `needed`, `rpath` or `runpath`."""
    try:
        with path.open("rb") as file:
            segments = [s for s in ELFFile(file).iter_segments() if isinstance(s, DynamicSegment)]
            tags = [tag for segment in segments for tag in segment.iter_tags(f"DT_{kind.upper()}")]
            return [getattr(tag, kind) for tag in tags]
    except ELFError as error:
        raise BuildError(f"{path.name} is a damaged ELF file: {error}", fix="rebuild it") from None
