"""What the libraries in an unpacked wheel need, and where they look for it."""

from collections.abc import Callable, Iterator
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from torchwheel.errors import BuildError
from torchwheel.system import Command, storage
from torchwheel.wheel.elf import ELF_MAGIC


def needed_libraries(tree: Path) -> set[str]:
    return {name for path in _elf_files(tree) for name in _entries(path, "needed")}


def strip_absolute_rpaths(tree: Path, work: Path, run: Callable[[str, Command], None]) -> list[str]:
    """Remove the builder's paths. Returns those in which a library to vendor may lie."""
    outside, ours = [], (work, storage.cache_folder())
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
        problem = f"the RPATH of {path.name} could not be rewritten"
        run(problem, ["patchelf", *kind, "--set-rpath", ":".join(kept), path])
        if not kept:
            run(problem, ["patchelf", "--remove-rpath", path])
    return list(dict.fromkeys(outside))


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
