"""Build ids, and the debug symbols that they lead to."""

import hashlib
import mmap
from collections.abc import Sequence
from pathlib import Path

from torchwheel.build.stages.repair.linkage import Linkage, Run
from torchwheel.toolchain.linker import Links
from torchwheel.toolchain.scripts.link import UNSTAMPED


def stamp_build_id(binary: Linkage) -> None:
    """In place of the linker's placeholder, a hash of what is shipped."""
    if binary.build_id != UNSTAMPED.hex():
        return
    with binary.path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        start = data.find(UNSTAMPED)
        data[start : start + len(UNSTAMPED)] = hashlib.sha256(data).digest()[: len(UNSTAMPED)]


def split_debug_symbols(
    binaries: Sequence[Linkage], links: Links, objcopy: Path | str, folder: Path, run: Run
) -> int:
    """Move them to where gdb looks under a `debug-file-directory`. Returns how many had some.

    They come from the linker's own output, since most builds strip what they install.
    """
    originals = {it.build_id: it.path for it in filter(None, map(Linkage.read, links.unstripped()))}
    linked_here = [
        binary for binary in binaries if binary.build_id and binary.build_id in originals
    ]
    for binary in linked_here:
        name = binary.build_id
        problem = f"the debug symbols of {binary.path.name} could not be split off"
        symbols = folder / ".build-id" / name[:2] / f"{name[2:]}.debug"
        symbols.parent.mkdir(parents=True, exist_ok=True)
        run(
            problem,
            [objcopy, "--only-keep-debug", "--compress-debug-sections", originals[name], symbols],
        )
        run(problem, [objcopy, "--strip-unneeded", binary.path])
    return len(linked_here)
