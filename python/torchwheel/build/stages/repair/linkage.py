"""What the libraries in an unpacked wheel need, and where they look for it."""

from collections.abc import Callable, Iterator
from pathlib import Path

from torchwheel.errors import BuildError
from torchwheel.system import Command, storage
from torchwheel.wheel.elf import ELF_MAGIC


def needed_libraries(tree: Path) -> set[str]:
    return {name for _, entries in _dynamic_entries(tree) for name in entries["needed"]}


def strip_absolute_rpaths(tree: Path, work: Path, run: Callable[[str, Command], None]) -> list[str]:
    """Remove the builder's paths. Returns those in which a library to vendor may lie."""
    outside, ours = [], (work, storage.cache_folder())
    for path, entries in _dynamic_entries(tree):
        folders = [f for entry in entries["runpath"] or entries["rpath"] for f in entry.split(":")]
        kept = [folder for folder in folders if folder.startswith(("$ORIGIN", "${ORIGIN}"))]
        if kept == folders:
            continue
        outside += [
            folder
            for folder in folders
            if folder.startswith("/") and not any(map(Path(folder).is_relative_to, ours))
        ]
        # RPATH is inherited by what a library needs and RUNPATH is not, so the kind must stay.
        kind = [] if entries["runpath"] else ["--force-rpath"]
        # Setting it overwrites the old text, which removing it alone would leave in the file.
        problem = f"the RPATH of {path.name} could not be rewritten"
        run(problem, ["patchelf", *kind, "--set-rpath", ":".join(kept), path])
        if not kept:
            run(problem, ["patchelf", "--remove-rpath", path])
    return list(dict.fromkeys(outside))


def _dynamic_entries(tree: Path) -> Iterator[tuple[Path, dict[str, list[str]]]]:
    """Of each ELF file, its `needed`, `rpath` and `runpath`. This reads any processor's."""
    from elftools.common.exceptions import ELFError  # slow to import
    from elftools.elf.elffile import ELFFile

    for path in sorted(filter(Path.is_file, tree.rglob("*"))):
        with path.open("rb") as file:
            if file.read(len(ELF_MAGIC)) != ELF_MAGIC:
                continue
            try:
                segments = ELFFile(file).iter_segments("PT_DYNAMIC")
                tags = [tag for segment in segments for tag in segment.iter_tags()]  # type: ignore[attr-defined]
            except ELFError as error:
                problem = f"{path.name} is a damaged ELF file: {error}"
                raise BuildError(problem, fix="rebuild it") from None
        kinds = ("needed", "rpath", "runpath")
        yield path, {kind: [getattr(t, kind) for t in tags if hasattr(t, kind)] for kind in kinds}
