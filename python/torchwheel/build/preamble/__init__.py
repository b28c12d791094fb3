"""Lines that are put at the top of a wheel's Python files, so that the checkout can stay as it is.

They go into the package's own `__init__.py`. A module of their own would be tidier, but the
backend that builds an sdist ships only the files that it knows.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from torchwheel.build.preamble.statements import with_first_statements
from torchwheel.wheel.built import Wheel

_BEGIN = "# Added by torchwheel."
_END = "# End of what torchwheel added."
_PREAMBLE = re.compile(rf"(?s){_BEGIN}.*?{_END}\r?\n".encode())


@dataclass(frozen=True)
class Addition:
    """ASCII code, the files that get it, and what it does, as the summary says."""

    code: str
    files: Sequence[PurePosixPath]
    purpose: str


def own_sources(wheel: Wheel) -> dict[PurePosixPath, bytes]:
    """As their authors wrote them. A project that came from one of our sdists has a preamble."""
    return {path: _PREAMBLE.sub(b"", source) for path, source in wheel.sources.items()}


def with_additions(wheel: Wheel, additions: Sequence[Addition]) -> dict[PurePosixPath, bytes]:
    """The files that get any, each with its new content."""
    changed = {}
    for path in sorted({path for addition in additions for path in addition.files}):
        code = "".join(addition.code for addition in additions if path in addition.files)
        changed[path] = _beginning_with(wheel.sources[path], f"{_BEGIN}\n{code}{_END}\n")
    return changed


def preambles_in(wheel: Wheel) -> Mapping[PurePosixPath, str]:
    found = {path: _PREAMBLE.search(source) for path, source in wheel.sources.items()}
    return {path: it[0].decode().replace("\r\n", "\n") for path, it in found.items() if it}


def copy_preambles(wheel: Wheel, tree: Path) -> None:
    """Give the sources in `tree` the preambles that their wheel has."""
    for path, preamble in preambles_in(wheel).items():
        wanted = wheel.sources[path]
        named = tree.rglob(path.name)
        alike = [file for file in named if _beginning_with(file.read_bytes(), preamble) == wanted]
        # Its folder may have another name in the sources. Then only the content can tell.
        for file in alike if len(alike) == 1 else (it for it in alike if it.match(str(path))):
            file.unlink()  # it may be a link
            file.write_bytes(wanted)


def run_first(path: PurePosixPath, wheel: Wheel) -> PurePosixPath:
    """The file that an import of this one runs before any other."""
    return next((it / "__init__.py" for it in wheel.packages if path.is_relative_to(it)), path)


def _beginning_with(source: bytes, preamble: str) -> bytes:
    return with_first_statements(_PREAMBLE.sub(b"", source), preamble)
