"""A text file that can be changed in places while every other byte stays."""

import bisect
import codecs
import enum
import functools
import re
from dataclasses import dataclass
from pathlib import Path

from torchwheel.findings import Finding

Span = tuple[int, int]

_UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class FileKind(enum.Enum):
    """The kinds of file in which pins are looked for."""

    TOML = enum.auto()
    REQUIREMENTS = enum.auto()
    SCRIPT = enum.auto()  # Dockerfiles, shell scripts and Makefiles
    WORKFLOW = enum.auto()
    CMAKE = enum.auto()
    README = enum.auto()


@dataclass(frozen=True, eq=False)
class Document:
    """`name` is the path as reports give it. `text` is without the byte order mark, `bom`."""

    path: Path
    name: str
    kind: FileKind
    text: str
    bom: bytes = b""

    def encode(self, text: str) -> bytes:
        """The bytes that the file would hold with that text."""
        return self.bom + text.encode(*_codec(self.bom))

    @functools.cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @functools.cached_property
    def line_starts(self) -> list[int]:
        starts = [0]
        for line in self.lines[:-1]:
            starts.append(starts[-1] + len(line))
        return starts

    def row_at(self, offset: int) -> int:
        """The index in `lines` of the line that holds an offset."""
        return bisect.bisect_right(self.line_starts, offset) - 1

    def finding(self, offset: int, message: str) -> Finding:
        return Finding("pin", self.name, message, line=self.row_at(offset) + 1)


def decode(data: bytes) -> tuple[str, bytes] | None:
    """The text and the byte order mark, or None for a binary file."""
    bom = next((mark for mark in (codecs.BOM_UTF8, *_UTF16) if data.startswith(mark)), b"")
    try:
        text = data[len(bom) :].decode(*_codec(bom))
    except UnicodeDecodeError:  # an odd number of bytes, so it only looked like UTF-16
        return None
    return None if "\0" in text else (text, bom)


def split_lines(text: str) -> list[str]:
    """With their ends. `str.splitlines` would also split at form feeds, which no editor counts."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def _codec(bom: bytes) -> tuple[str, str]:
    """Pins are ASCII, so the bytes of any other encoding can pass through undecoded."""
    return (_UTF16[bom], "surrogatepass") if bom in _UTF16 else ("utf-8", "surrogateescape")
