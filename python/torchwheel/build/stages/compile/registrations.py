"""Operators that never reach a library, because they sat in a static archive.

A linker takes from an archive only the objects that something refers to, and nothing refers to a
TORCH_LIBRARY.
"""

from collections.abc import Sequence
from pathlib import Path

from torchwheel.errors import BuildError
from torchwheel.system import Log
from torchwheel.toolchain.linker import Link, Registering
from torchwheel.wording import abridged

_SHOWN = 5


def refuse_dropped(links: Sequence[Link], work: Path, log: Log) -> None:
    """One library may take the helpers of an archive whose operators another has."""
    shipped = {it.identity for link in links for it in link.registering if it.is_linked}
    for link in links:
        dropped = [it for it in link.registering if it.identity not in shipped]
        for archive in dict.fromkeys(Path(it.archive) for it in dropped):
            error = _error(link, archive, [it for it in dropped if Path(it.archive) == archive])
            if archive.is_relative_to(work):
                raise error
            log.note(error.problem)  # others' operators, which the project may not want


def _error(link: Link, archive: Path, dropped: Sequence[Registering]) -> BuildError:
    names = abridged(sorted({it.name for it in dropped}), _SHOWN)
    return BuildError(
        f"the linker left the operator registrations of {names} out of {link.path.name}",
        cause=f"they are in the static archive {archive.name}, and nothing refers to them",
        fix=f"{_whole(link, archive)}; if they are not meant to ship, take them out of the archive",
    )


def _whole(link: Link, archive: Path) -> str:
    """By where the objects lie, since a setup.py may have CMake do the work."""
    name = archive.name.removeprefix("lib").removesuffix(".a")
    folders = {folder for file in link.objects for folder in file.parent.parts}
    if "CMakeFiles" in folders:
        whole = f'"$<LINK_LIBRARY:WHOLE_ARCHIVE,{name}>"'
        return f"in target_link_libraries, write {whole} for {name}, or make it an OBJECT library"
    if f"{link.path.name}.p" in folders:
        return f"give {name} to meson as `link_whole`, and not as `link_with`"
    return (
        f"link all of it, with -Wl,--whole-archive {archive.name} -Wl,--no-whole-archive "
        "(for setuptools, in `extra_link_args`), or list its sources with the library's own"
    )
