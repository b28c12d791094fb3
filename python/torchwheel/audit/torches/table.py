"""Export tables: which library of which torch defines each symbol, for many builds in one file.

A table is a zip file. `index.json` lists the builds and their libraries. The other members hold
the sorted lines `symbol group`, where a group is a set of libraries. Releases share most of their
symbols, so each is stored once, and a look-up unpacks only the block that it falls into.
"""

import bisect
import functools
import io
import json
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from torchwheel.audit.torches import Library, Torch
from torchwheel.variants import REFERENCE, Platform, TorchBuild
from torchwheel.variants.platforms import AUDITED

FORMAT = 1

_BLOCK_LINES = 4096


class Table:
    """`pypi` has the builds that PyPI serves, each with the Pythons that it has wheels for."""

    def __init__(self, data: bytes, platform: Platform = REFERENCE) -> None:
        self.platform = platform
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        index = json.loads(self._zip.read("index.json"))
        if index["format"] != FORMAT:
            raise ValueError(f"the table has format {index['format']}, not {FORMAT}")
        self._starts: list[str] = index["blocks"]
        self._groups: list[str] = index["groups"]
        self._blocks: dict[int, list[str]] = {}
        self._masks: dict[str, int] = {}
        self._exporters: dict[int, list[Library]] = {}
        self.libraries = [
            Library(name, soname, package, tuple(needed), _Exports(self, 1 << bit), *later)
            for bit, (name, soname, package, needed, *later) in enumerate(index["libraries"])
        ]
        self.system = tuple(self.libraries[bit] for bit in index["system"])
        self.pypi = {TorchBuild.parse(name): pythons for name, pythons in index["pypi"].items()}
        builds = {TorchBuild.parse(name): bits for name, bits in index["builds"].items()}
        self.torches = {
            build: Torch(build, tuple(self.libraries[bit] for bit in bits), platform)
            for build, bits in builds.items()
        }
        self.torches |= {build: self.torches[build].for_its_release() for build in self.pypi}
        self._build_masks = {b: sum(1 << bit for bit in set(bits)) for b, bits in builds.items()}
        self.pythons = {build.release: pythons for build, pythons in self.pypi.items()}

    def named(self, name: str) -> Torch | None:
        """A release without a variant stands for PyPI's."""
        on_pypi = {str(build.release): build for build in self.pypi}
        if build := on_pypi.get(name):
            return self.torches[build]
        torch = {str(build): torch for build, torch in self.torches.items()}.get(name)
        return replace(torch, stands_in=False) if torch and torch.stands_in else torch

    def mask(self, symbol: str) -> int:
        """One bit for each library that exports the symbol."""
        if (mask := self._masks.get(symbol)) is None:
            mask = self._masks[symbol] = self._look_up(symbol)
        return mask

    def exporters(self, symbol: str) -> list[Library]:
        mask = self.mask(symbol)
        if mask not in self._exporters:
            self._exporters[mask] = [it for bit, it in enumerate(self.libraries) if mask >> bit & 1]
        return self._exporters[mask]

    def builds_with(self, symbol: str) -> list[TorchBuild]:
        mask = self.mask(symbol)
        return [build for build, its in self._build_masks.items() if mask & its]

    def packages_with(self, library: str) -> set[str]:
        return {it.package for it in self.libraries if library in {it.name, it.soname}}

    def _look_up(self, symbol: str) -> int:
        key = f"{symbol} "
        if (number := bisect.bisect(self._starts, key) - 1) < 0:
            return 0
        if number not in self._blocks:
            self._blocks[number] = self._zip.read(str(number)).decode("latin-1").split("\n")
        lines = self._blocks[number]
        line = lines[min(bisect.bisect(lines, key), len(lines) - 1)]
        name, _, group = line.rpartition(" ")
        return int(self._groups[int(group)], 16) if name == symbol else 0


@dataclass(frozen=True)
class _Exports:
    table: Table
    bit: int

    def __contains__(self, symbol: object) -> bool:
        return bool(self.table.mask(str(symbol)) & self.bit)


def shipped_file(platform: Platform) -> Path:
    return Path(__file__).parents[1] / "data" / f"exports-{platform.name}.zip"


def shipped(platform: Platform = REFERENCE) -> Table:
    """It is read when it is first asked for."""
    return _shipped(next(it for it in AUDITED if it.name == platform.name))


@functools.cache
def _shipped(platform: Platform) -> Table:
    return Table(shipped_file(platform).read_bytes(), platform)


def pack(
    torches: Sequence[Torch],
    system: Sequence[Library] = (),
    pypi: Mapping[TorchBuild, Sequence[str]] | None = None,
) -> bytes:
    """The same input gives the same bytes. The libraries must have been read from their files."""
    libraries = dict.fromkeys([*system, *(lib for torch in torches for lib in torch.libraries)])
    bits = {library: bit for bit, library in enumerate(libraries)}
    masks: defaultdict[str, int] = defaultdict(int)
    for library, bit in bits.items():
        for symbol in cast("Iterable[str]", library.exports):
            masks[f"{symbol} "] |= 1 << bit
    # No compiler puts a space or a line break into a symbol that others link against.
    plain = (key for key in masks if "\n" not in key and key.count(" ") == 1)
    keys = sorted(key for key in plain if max(key) <= "\xff")  # ELF's names are read as Latin-1
    groups = {mask: number for number, mask in enumerate(dict.fromkeys(map(masks.get, keys)))}
    blocks = [keys[start : start + _BLOCK_LINES] for start in range(0, len(keys), _BLOCK_LINES)]
    index = {
        "format": FORMAT,
        "builds": {str(t.build): [bits[library] for library in t.libraries] for t in torches},
        "pypi": {str(build): pythons for build, pythons in (pypi or {}).items()},
        "system": [bits[library] for library in system],
        "libraries": [
            [it.name, it.soname, it.package, it.needed, it.pybind11, it.reexported]
            for it in libraries
        ],
        "groups": [f"{mask:x}" for mask in groups],
        "blocks": [block[0] for block in blocks],
    }
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        # LZMA would save a fifth of the size, and take four times as long to unpack.
        write = functools.partial(
            archive.writestr, compress_type=zipfile.ZIP_DEFLATED, compresslevel=9
        )
        write(zipfile.ZipInfo("index.json"), json.dumps(index))
        for number, block in enumerate(blocks):
            text = "\n".join(f"{key}{groups[masks[key]]}" for key in block)
            write(zipfile.ZipInfo(str(number)), text.encode("latin-1"))
    return output.getvalue()
