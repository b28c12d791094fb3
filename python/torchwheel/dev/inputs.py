"""The files that reach a compiler in a way that repeating its command would not follow."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from torchwheel.dev.place import C_FAMILY
from torchwheel.system import storage

_INCLUDED = re.compile(rb'#[ \t]*include[ \t]*["<](?:[^">\n]*/)?([^">\n]+)')
_EMBEDDED = re.compile(rb"(?:incbin|INCBIN|#embed)\b(.*)")


def taken_in_by(source: str) -> set[str]:
    """The last part of each name that it embeds, or includes though that is no header's."""
    text = Path(source).read_bytes() if Path(source).is_file() else b""
    names = {it for it in map(os.fsdecode, _INCLUDED.findall(text)) if not C_FAMILY.search(it)}
    lines = os.fsdecode(b" ".join(_EMBEDDED.findall(text)))
    return names.union(re.findall(r"[\w.+-]+", lines))


def indirect(
    states: Mapping[Path, str], staged: Mapping[str, Path], compiled: Iterable[str]
) -> Iterator[Path]:
    """Of the originals in `states`. `staged` has each by its copy, and compilers read `compiled`.

    They are data that is included or embedded, and sources that the build copies elsewhere.
    """
    names = {it for path in map(str, states) if C_FAMILY.search(path) for it in taken_in_by(path)}
    copies = set()
    for name in (it if it in staged else os.path.realpath(it) for it in compiled):
        if name not in staged and Path(name).is_file() and Path(name).stat().st_size:
            copies.add(storage.sha256_of(Path(name)))
        elif name in staged and not C_FAMILY.search(name):
            yield staged[name]
    for path, state in states.items():
        if path.name in names or state.partition(" ")[0] in copies:
            yield path
