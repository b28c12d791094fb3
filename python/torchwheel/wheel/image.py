"""Bounded reads from a binary whose offsets and sizes may all be wrong."""

import os
import struct
from collections.abc import Iterator
from typing import Any, Protocol

_LARGEST_READ = 128 << 20  # libtorch_cpu's biggest table has 7 MB


class DamagedError(Exception):
    """The bytes are not what their format demands."""


class Seekable(Protocol):
    """The part of a binary file that `Image` uses."""

    def seek(self, offset: int, whence: int = ..., /) -> int: ...
    def read(self, size: int, /) -> bytes: ...


class Image:
    """Only what is asked for is read, so a 1 GB library costs little memory."""

    def __init__(self, file: Seekable, start: int = 0, size: int | None = None) -> None:
        self._file, self._start = file, start
        self.size = file.seek(0, os.SEEK_END) if size is None else size

    def part(self, offset: int, size: int) -> "Image":
        self.require(offset, size, "a part of it")
        return Image(self._file, self._start + offset, size)

    def all(self) -> bytes:
        self._file.seek(self._start)
        return self._file.read(self.size)

    def require(self, offset: int, size: int, what: str) -> None:
        if offset + size > self.size:
            raise DamagedError(f"{what} lies past the end of the file")

    def read(self, offset: int, size: int, what: str) -> bytes:
        self.require(offset, size, what)
        if size > _LARGEST_READ:
            raise DamagedError(f"{what} claims to be {size:,} bytes long")
        self._file.seek(self._start + offset)
        return self._file.read(size)

    def one(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout), what))

    def many(self, layout: str, offset: int, count: int, what: str) -> Iterator[tuple[Any, ...]]:
        return struct.iter_unpack(layout, self.read(offset, struct.calcsize(layout) * count, what))
