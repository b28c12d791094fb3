"""One word for any set of cells.

A workflow gives a job's id to `torchwheel build` on a machine that has only the configuration,
and also names folders, artifacts and caches by it. So it is short, and has no `*`, `,` or space.
"""

import base64
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from torchwheel.errors import UsageError
from torchwheel.plan.cells import Cell
from torchwheel.system import storage

_LONGEST_SPELT = 120
_LONGEST = 200  # a file's name has 255 bytes, and the workflow adds to it
_PYTHONS = re.compile(r"(.*-)(cp\d+t?(?:\.cp\d+t?)+)(-\w+)?")  # as in a wheel's name
_PACKED = re.compile(r"[^+]+\+\d+more_([0-9a-f]{6})([a-z2-7]+)")


def id_of(cells: Sequence[Cell], every: Sequence[Cell]) -> str:
    """It selects just `cells` from `every`, and begins with the name of the first."""
    names = _names_of(cells, every)
    if len(spelt := "+".join(names)) <= _LONGEST_SPELT or len(names) == 1:
        return spelt
    ids = {cell.id for cell in cells}
    bits = sum(1 << place for place, cell in enumerate(every) if cell.id in ids)
    packed = zlib.compress(bits.to_bytes(len(every) // 8 + 1, "little"), wbits=-15)
    code = _seal(cells) + base64.b32encode(packed).decode().rstrip("=").lower()
    word = f"{names[0]}+{sum(cell.group != cells[0].group for cell in cells)}more_{code}"
    if len(word) > _LONGEST:
        problem = f"a job of {len(cells)} cells would have too long an id to name its artifact"
        raise UsageError(problem, fix="raise `--max-jobs`")
    return word


def names_in(word: str, every: Sequence[Cell]) -> list[str]:
    """The names and patterns that a word stands for. Most stand for themselves."""
    if packed := _PACKED.fullmatch(word):
        cells = _unpacked(packed[2], every)
        if not cells or _seal(cells) != packed[1]:
            raise UsageError(
                f"{word!r} is not a job of this configuration",
                cause="it was listed for other targets, releases or Pythons, or is cut short",
                fix="take the id from `torchwheel list --github` at this commit",
            )
        word = "+".join(_names_of(cells, every))
    # Not the `+` of a torch build such as 2.13.0+cpu, whose second half would select a target.
    names = word.split("+")
    names = names if all("-torch" in name for name in names) else [word]
    return [each for name in names for each in _for_each_python(name)]


def _names_of(cells: Sequence[Cell], every: Sequence[Cell]) -> list[str]:
    """One for each group."""
    groups: defaultdict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[cell.group].append(cell)
    sizes = Counter(cell.group for cell in every)
    return [
        group if 1 < len(own) == sizes[group] else own[0].id_for(_python_tags(own))
        for group, own in groups.items()
    ]


def _python_tags(cells: Sequence[Cell]) -> str:
    return ".".join(cell.python_tag for cell in cells)


def _for_each_python(name: str) -> list[str]:
    found = _PYTHONS.fullmatch(name)
    return [f"{found[1]}{it}{found[3] or ''}" for it in found[2].split(".")] if found else [name]


def _seal(cells: Sequence[Cell]) -> str:
    return storage.digest(sorted(cell.id for cell in cells))[:6]


def _unpacked(code: str, every: Sequence[Cell]) -> list[Cell]:
    try:
        packed = base64.b32decode(code.upper() + "=" * (-len(code) % 8))
        bits = int.from_bytes(zlib.decompress(packed, wbits=-15), "little")
    except (ValueError, zlib.error):
        return []
    return [cell for place, cell in enumerate(every) if bits >> place & 1]
