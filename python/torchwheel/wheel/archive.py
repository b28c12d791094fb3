"""One pass over a zip file: each member is inflated once, hashed, and parsed if it is ELF.

Nothing is written under a member's name. A large library passes through a nameless file.
"""

import base64
import contextlib
import hashlib
import io
import os
import struct
import tempfile
import threading
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from isal import igzip_lib, isal_zlib

from torchwheel.errors import UsageError
from torchwheel.wheel.distribution import ELF_MAGIC
from torchwheel.wheel.elf import Elf, read_elf
from torchwheel.wheel.image import DamagedError
from torchwheel.wheel.sparse import SkimmedCopy, SkippedError

MOST_MEMBERS = 200_000
MOST_BYTES = 32 << 30
MOST_METADATA_BYTES = 64 << 20

_CHUNK = 256 << 10  # stays in the CPU's cache from inflating to hashing
_HEAD = 64
_WORTH_A_THREAD = 1 << 20
_MOST_THREADS = 8
# What `zipfile` raises on nonsense, as well as its own error.
_DAMAGE = (
    DamagedError, zipfile.BadZipFile, struct.error,
    EOFError, OverflowError, RuntimeError, ValueError,
)  # fmt: skip


class UnreadableError(UsageError):
    """A file is no wheel, or is damaged. `member` is where, if that is known."""

    def __init__(self, problem: str, member: str | None = None, *, fix: str = "") -> None:
        super().__init__(problem, fix=fix or "download or build the wheel again")
        self.member = member


@dataclass(frozen=True)
class Member:
    """`digest` is spelled as in RECORD. `head` is the first few bytes."""

    name: str
    size: int
    digest: str
    head: bytes = b""
    elf: Elf | None = None


class Archive:
    """An open zip file, within the limits."""

    def __init__(self, opened: zipfile.ZipFile, descriptor: int) -> None:
        self._zip, self._descriptor = opened, descriptor
        self._abandoned = threading.Event()
        self.entries = [info for info in opened.infolist() if not info.filename.endswith("/")]

    def text(self, name: str) -> str | None:
        """A metadata file, or None if there is none of that name."""
        try:
            info = self._zip.getinfo(name)
        except KeyError:
            return None
        if info.file_size > MOST_METADATA_BYTES:
            raise UnreadableError(
                f"{name} is over the limit of {MOST_METADATA_BYTES >> 20} MiB", name
            )
        with _naming(name):
            return b"".join(self._chunks(info)).decode(errors="replace")

    def read(
        self, entries: Sequence[zipfile.ZipInfo], *, with_gpu_code: bool = True
    ) -> list[Member]:
        """Inflating and hashing release the GIL, so the large members go to threads."""
        large = [info for info in entries if info.file_size >= _WORTH_A_THREAD]
        pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
        try:
            started = {
                info: pool.submit(self._member, info, with_gpu_code=with_gpu_code)
                for info in sorted(large, key=lambda info: -info.file_size)
            }
            small = {
                info: self._member(info, with_gpu_code=with_gpu_code)
                for info in entries
                if info not in started
            }
            return [small.get(info) or started[info].result() for info in entries]
        except BaseException:
            self._abandoned.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _member(self, info: zipfile.ZipInfo, *, with_gpu_code: bool, skim: bool = True) -> Member:
        digest, head, elf = hashlib.sha256(), b"", None
        is_small = info.file_size < _WORTH_A_THREAD
        with _naming(info.filename), io.BytesIO() if is_small else tempfile.TemporaryFile() as file:
            copy = SkimmedCopy(file) if skim else file
            for chunk in self._chunks(info):
                head += chunk[: _HEAD - len(head)]
                digest.update(chunk)
                if ELF_MAGIC.startswith(head[: len(ELF_MAGIC)]):
                    copy.write(chunk)
            try:
                if head.startswith(ELF_MAGIC):
                    elf = read_elf(copy, with_gpu_code=with_gpu_code)
            except SkippedError:
                return self._member(info, with_gpu_code=with_gpu_code, skim=False)
        spelled = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
        return Member(info.filename, info.file_size, f"sha256={spelled}", head, elf)

    def _chunks(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        if info.flag_bits & 1:
            raise DamagedError("it is encrypted")
        size = checksum = 0
        is_deflated = info.compress_type == zipfile.ZIP_DEFLATED
        for chunk in self._inflate(info) if is_deflated else self._unpack(info):
            size, checksum = size + len(chunk), isal_zlib.crc32(chunk, checksum)
            if size > info.file_size or self._abandoned.is_set():
                break
            yield chunk
        if (size, checksum) != (info.file_size, info.CRC):
            raise DamagedError("its size or checksum is not the one that the archive states")

    def _inflate(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        """ISA-L is about three times as fast as the zlib that `zipfile` would use."""
        header = os.pread(self._descriptor, 30, info.header_offset)
        magic, name_size, extra_size = struct.unpack("<4s22xHH", header)
        if magic != b"PK\3\4":
            raise DamagedError("the archive's directory does not lead to it")
        offset = info.header_offset + len(header) + name_size + extra_size
        end, inflater = offset + info.compress_size, igzip_lib.IgzipDecompressor()
        while not inflater.eof:
            is_hungry = inflater.needs_input
            packed = os.pread(self._descriptor, min(_CHUNK, end - offset) * is_hungry, offset)
            offset += len(packed)
            try:
                chunk = inflater.decompress(packed, _CHUNK)
            except igzip_lib.IsalError as error:  # type: ignore[misc]  # its stub is wrong
                raise DamagedError(f"it cannot be inflated ({error})") from None
            if chunk:
                yield chunk
            elif is_hungry and not packed:
                return

    def _unpack(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        if info.compress_type != zipfile.ZIP_STORED:
            # `zipfile` inflates the others without a bound, and uv cannot install them.
            raise DamagedError("it is neither stored nor deflated, as installers expect")
        with self._zip.open(info) as file:
            yield from iter(lambda: file.read(_CHUNK), b"")


@contextlib.contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Raises UnreadableError."""
    if not path.is_file():  # opening a pipe would wait for ever
        raise UnreadableError(f"there is no file {path}", fix="give the path of a .whl file")
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
            _refuse_over(_stated_count(file), MOST_MEMBERS, "members")
            opened = stack.enter_context(zipfile.ZipFile(file))
        except PermissionError:
            raise UnreadableError(f"{path} may not be read", fix="change its mode") from None
        except _DAMAGE:
            raise UnreadableError("it is not a zip file, or it is cut short") from None
        _refuse_over(len(opened.infolist()), MOST_MEMBERS, "members")
        _refuse_over(sum(i.file_size for i in opened.infolist()), MOST_BYTES, "bytes unpacked")
        size = path.stat().st_size
        if astray := [i.filename for i in opened.infolist() if not 0 <= i.header_offset < size]:
            raise UnreadableError(f"{astray[0]} lies outside the archive", astray[0])
        yield Archive(opened, file.fileno())


def _stated_count(file: IO[bytes]) -> int:
    """From the zip64 end record, because `zipfile` takes seconds to list millions of members."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - 98))
    record = file.read(40)
    return int.from_bytes(record[32:], "little") if record.startswith(b"PK\6\6") else 0


def _refuse_over(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise UnreadableError(
            f"it has {amount:,} {unit}, over the limit of {limit:,}",
            fix="no real wheel is that large; check what was packed into it",
        )


@contextlib.contextmanager
def _naming(member: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UnreadableError(f"{member} is damaged: {error}", member) from None
