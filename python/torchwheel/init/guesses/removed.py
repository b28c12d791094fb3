"""Uses of what torch has removed: a reason for an older torch if one will do, or else a caution."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from packaging.version import Version

from torchwheel.init import tables
from torchwheel.init.evidence import Caution, Found, Place
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.tree import HEADERS, place_in

_LISTING = {"glob", "iglob", "rglob", "listdir", "iterdir", "scandir", "walk"}


def ceilings(build: Build, *, gpu: bool) -> Iterator[Found[tuple[Version, str]]]:
    """The first release that cannot compile the sources, and why."""
    for row, place in _uses(build, gpu=gpu):
        if "since" in row:
            yield Found((Version(row["since"]), row["problem"]), place)


def cautions(build: Build, release: Version) -> Iterator[Caution]:
    for row, place in _uses(build, gpu=bool(build.situation.gpu)):
        if release >= Version(row.get("since", "0")):
            yield Caution(place, row["problem"], row["fix"])


def _uses(build: Build, *, gpu: bool) -> Iterator[tuple[dict[str, Any], Place]]:
    """Each row of the table that a source matches, with its first place."""
    code = {name: build.tree.code(name) for name in _compiled(build, gpu=gpu)}
    for row in tables.table("removed").values():
        if "unless" in row and any(re.search(row["unless"], text) for text in code.values()):
            continue
        for name, text in code.items():
            found = re.search(row["pattern"], text)
            if found and "TORCH_VERSION" not in text:  # else it may have a branch for each torch
                yield row, place_in(name, text, found.start())
                break


def _compiled(build: Build, *, gpu: bool) -> list[str]:
    """If a setup.py names its sources one by one, any other is left over."""
    names = build.tree.native_code(gpu=gpu)
    has_listing = any(visit.script.last_name(visit.node) in _LISTING for visit in build.visits)
    named = {posixpath.basename(text.value) for text in build.strings}
    sources = [name for name in names if posixpath.basename(name) in named]
    if has_listing or build.cmake or not build.cpu_code + build.cuda_code:
        return names
    return sources + [name for name in names if name.endswith(HEADERS)]
