"""A copy of a library, made as it is inflated, that leaves out the GPU code.

That code is nearly all of a large library, and writing it would take a third of an audit's time.
Only the end of an ELF file says where the fatbin is, so its place is guessed from its magic
number. A wrong guess costs time and nothing else: reading what was left out raises SkippedError.
"""

import bisect
import os
from typing import IO

from torchwheel.wheel.fatbin import CONTAINER, ENTRY, LOOK_AHEAD, MAGIC

_WORTH_SKIPPING = 4096
_MOST_GUESSES = 500_000  # a file of nothing but headers must not take minutes


class SkippedError(Exception):
    """The bytes that were asked for are not in the copy."""


class SparseCopy:
    """Is given a file chunk by chunk, and can then be read as a file."""

    def __init__(self, store: IO[bytes]) -> None:
        self._store = store
        self._size = 0
        self._holes: list[tuple[int, int]] = []
        self._header = self._container_end = self._guesses = 0  # `_header` is the next one's place

    def write(self, chunk: bytes) -> None:
        start, first = self._size, max(0, len(self._holes) - 1)
        self._size += len(chunk)
        self._find_holes(chunk, start)
        position = start
        for begin, end in [*self._holes[first:], (self._size, self._size)]:
            if position < min(begin, self._size):
                self._store.seek(position)
                self._store.write(memoryview(chunk)[position - start : begin - start])
            position = max(position, end)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._store.seek(offset + self._size * (whence == os.SEEK_END))

    def read(self, size: int) -> bytes:
        start = self._store.tell()
        before = bisect.bisect(self._holes, (start + size,))
        if before and self._holes[before - 1][1] > start:
            raise SkippedError
        return self._store.read(size)

    def _find_holes(self, chunk: bytes, start: int) -> None:
        while self._header < self._size and self._guesses < _MOST_GUESSES:
            self._guesses += 1
            at = self._header - start
            if self._header >= self._container_end:
                at = chunk.find(MAGIC, at)
                if at < 0 or at + CONTAINER.size > len(chunk):
                    break
                _, header, payload = CONTAINER.unpack_from(chunk, at)
                self._header = start + at + max(header, CONTAINER.size)
                self._container_end = self._header + payload
            elif at + ENTRY.size > len(chunk):
                self._container_end = 0  # split between two chunks: keep all until the next one
            else:
                _, header, payload, _, _ = ENTRY.unpack_from(chunk, at)
                end = self._header + header + payload
                if header < ENTRY.size or end > self._container_end:
                    self._container_end = 0
                    continue
                if payload > _WORTH_SKIPPING:
                    self._holes.append((end - payload + LOOK_AHEAD, end))
                self._header = end
        self._header = max(self._header, self._size)
