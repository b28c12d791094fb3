"""The one reader of wheels: their metadata, or every member inflated, hashed and parsed.

Nothing is written under a member's name. A large library passes through a nameless file.
"""

import base64
import contextlib
import functools
import hashlib
import io
import json
import os
import struct
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from isal import igzip_lib, isal_zlib
from packaging.metadata import RawMetadata, parse_email

from torchwheel.errors import UsageError
from torchwheel.variants.platforms import Platform, System
from torchwheel.wheel.elf import ELF_MAGIC, Elf, read_elf
from torchwheel.wheel.headers import MAGICS, read_header
from torchwheel.wheel.image import DamagedError
from torchwheel.wheel.native import Native
from torchwheel.wheel.sparse import SkippedError, SparseCopy

BUILD_INFO = "torchwheel.json"  # in .dist-info
BUILD_INFO_IN_PACKAGE = "_torchwheel.json"  # beside each _loader.py
MOST_MEMBERS = 200_000
MOST_BYTES = 32 << 30
MOST_METADATA_BYTES = 64 << 20
MOST_SOURCE_BYTES = 256 << 20  # of all Python files, to be kept in memory

_CHUNK = 256 << 10  # stays in the CPU's cache from inflating to hashing
_HEAD = 64
_WORTH_A_THREAD = 1 << 20
_MOST_THREADS = 8
_LARGEST_FOR_LIEF = 4 << 30
# What `zipfile` raises on nonsense, as well as its own error.
_DAMAGE = (
    DamagedError, zipfile.BadZipFile, struct.error, zlib.error,
    EOFError, OverflowError, RuntimeError, ValueError,
)  # fmt: skip


class UnreadableError(UsageError):
    """A file is no wheel, or is damaged. `member` is where, if that is known."""

    def __init__(self, problem: str, member: str | None = None, *, fix: str = "") -> None:
        super().__init__(problem, fix=fix or "download or build the wheel again")
        self.member = member


@dataclass(frozen=True)
class Member:
    """`digest` is spelled as in RECORD. `head` is the first few bytes, or all of a Python file."""

    name: str
    size: int
    digest: str
    head: bytes = b""
    native: Native | None = None

    @property
    def elf(self) -> Elf | None:
        return self.native if isinstance(self.native, Elf) else None


class Archive:
    """An open wheel, within the limits. Whatever reads it raises UnreadableError."""

    def __init__(self, file: IO[bytes]) -> None:
        try:
            _refuse_over(_stated_count(file), MOST_MEMBERS, "members")
            self._zip, self._file = zipfile.ZipFile(file), file
        except _DAMAGE:
            raise UnreadableError("it is not a zip file, or it is cut short") from None
        listed, size = self._zip.infolist(), file.seek(0, os.SEEK_END)
        _refuse_over(len(listed), MOST_MEMBERS, "members")
        _refuse_over(sum(info.file_size for info in listed), MOST_BYTES, "bytes unpacked")
        for info in listed:
            if not 0 <= info.header_offset < size:
                raise UnreadableError(f"{info.filename} lies outside the archive", info.filename)
        self.entries = [info for info in listed if not info.filename.endswith("/")]
        self._abandoned = threading.Event()
        self._turn = threading.Lock()  # threads share the file's position: Windows has no pread
        sources = (info.file_size for info in listed if info.filename.endswith(".py"))
        self._keeps_sources = sum(sources) <= MOST_SOURCE_BYTES

    @functools.cached_property
    def dist_info(self) -> str:
        tops = {entry.filename.partition("/")[0] for entry in self.entries}
        folders = [top for top in tops if top.endswith(".dist-info")]
        if len(folders) != 1:
            raise UnreadableError(f"it is not a wheel: it has {len(folders)} .dist-info folders")
        return folders[0]

    def head(self, name: str, size: int) -> bytes:
        """Raises KeyError if there is no such member."""
        info = self._zip.getinfo(name)
        with _reading(info), self._turn, self._zip.open(info) as file:
            return file.read(size)

    def data(self, name: str) -> bytes | None:
        """A small file, or None if there is none of that name."""
        if name not in self._zip.NameToInfo:
            return None
        if self._zip.getinfo(name).file_size > MOST_METADATA_BYTES:
            problem = f"{name} is over the limit of {MOST_METADATA_BYTES >> 20} MiB"
            raise UnreadableError(problem, name)
        return self.head(name, MOST_METADATA_BYTES)

    def text(self, name: str) -> str | None:
        data = self.data(name)
        return None if data is None else data.decode(errors="replace")

    def info_file(self, name: str) -> bytes:
        """One that every wheel has in its .dist-info."""
        member = f"{self.dist_info}/{name}"
        if (data := self.data(member)) is None:
            raise UnreadableError(f"it is not a wheel: {member} is missing", member)
        return data

    def metadata(self) -> RawMetadata:
        return parse_email(self.info_file("METADATA").decode(errors="replace"))[0]

    def build_info(self) -> dict[str, Any]:
        """What torchwheel noted in a wheel that it built. Empty for any other."""
        name = f"{self.dist_info}/{BUILD_INFO}"
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(noted := json.loads(self.text(name) or "{}"), dict):
                return noted
        raise UnreadableError(f"{name} is damaged: it is not a JSON object", name)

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

    def read_for(
        self, platform: Platform, entries: Sequence[zipfile.ZipInfo], *, with_gpu_code: bool = True
    ) -> list[Member]:
        """As `read`, which takes only the header of a PE or Mach-O file, but with its libraries."""
        members = self.read(entries, with_gpu_code=with_gpu_code)
        if platform.system is System.LINUX:
            return members
        from torchwheel.wheel.with_lief import read_all

        own = [
            n for n, it in enumerate(members) if it.native and it.native.is_library_for(platform)
        ]
        with tempfile.TemporaryDirectory(prefix="torchwheel-") as folder:
            copies = [Path(folder, str(number)) for number in own]
            for number, copy in zip(own, copies, strict=True):
                with _reading(entries[number]), copy.open("wb") as file:
                    if members[number].size > _LARGEST_FOR_LIEF:
                        raise DamagedError("it is over 4 GiB, which its format cannot describe")
                    file.writelines(self._chunks(entries[number]))
            with contextlib.closing(read_all(copies, platform)) as natives:
                for number in own:
                    with _reading(entries[number]):
                        members[number] = replace(members[number], native=next(natives))
        return members

    def _member(self, info: zipfile.ZipInfo, *, with_gpu_code: bool, sparse: bool = True) -> Member:
        digest, head = hashlib.sha256(), bytearray()
        native: Native | None = None
        is_small = info.file_size < _WORTH_A_THREAD
        kept = info.file_size if self._keeps_sources and info.filename.endswith(".py") else _HEAD
        with _reading(info), io.BytesIO() if is_small else tempfile.TemporaryFile() as file:
            copy = SparseCopy(file) if sparse else file
            for chunk in self._chunks(info):
                if not head and chunk.startswith(MAGICS):
                    native = read_header(chunk)
                head += chunk[: kept - len(head)]
                digest.update(chunk)
                if ELF_MAGIC.startswith(head[: len(ELF_MAGIC)]):
                    copy.write(chunk)
            try:
                if head.startswith(ELF_MAGIC):
                    native = read_elf(copy, with_gpu_code=with_gpu_code)
            except SkippedError:
                return self._member(info, with_gpu_code=with_gpu_code, sparse=False)
        spelled = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
        return Member(info.filename, info.file_size, f"sha256={spelled}", bytes(head), native)

    def _chunks(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        size = checksum = 0
        is_deflated = info.compress_type == zipfile.ZIP_DEFLATED
        for chunk in self._inflate(info) if is_deflated else self._stored(info):
            size, checksum = size + len(chunk), isal_zlib.crc32(chunk, checksum)
            if size > info.file_size or self._abandoned.is_set():
                break
            yield chunk
        if (size, checksum) != (info.file_size, info.CRC):
            raise DamagedError("its size or checksum is not the one that the archive states")

    def _inflate(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        """ISA-L is about three times as fast as the zlib that `zipfile` would use."""
        stored, inflater = self._stored(info), igzip_lib.IgzipDecompressor()
        while not inflater.eof:
            is_hungry = inflater.needs_input
            packed = next(stored, b"") if is_hungry else b""
            try:
                chunk = inflater.decompress(packed, _CHUNK)
            except igzip_lib.IsalError as error:  # type: ignore[misc]  # its stub is wrong
                raise DamagedError(f"it cannot be inflated ({error})") from None
            if chunk:
                yield chunk
            elif is_hungry and not packed:
                return

    def _stored(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        """The member's bytes as they lie in the archive."""
        header = self._read_at(info.header_offset, 30)
        magic, name_size, extra_size = struct.unpack("<4s22xHH", header)
        if magic != b"PK\3\4":
            raise DamagedError("the archive's directory does not lead to it")
        offset = info.header_offset + len(header) + name_size + extra_size
        end = offset + info.compress_size
        while chunk := self._read_at(offset, min(_CHUNK, end - offset)):
            offset += len(chunk)
            yield chunk

    def _read_at(self, offset: int, size: int) -> bytes:
        with self._turn:
            self._file.seek(offset)
            return self._file.read(size)


@contextlib.contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    if not path.is_file():  # opening a pipe would wait for ever
        raise UnreadableError(f"there is no file {path}", fix="give the path of a .whl file")
    if not os.access(path, os.R_OK):
        raise UnreadableError(f"{path} may not be read", fix="change its mode")
    with path.open("rb") as file:
        yield Archive(file)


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
def _reading(info: zipfile.ZipInfo) -> Iterator[None]:
    """Names the member in whatever goes wrong with it."""
    damaged = f"{info.filename} is damaged"
    if info.flag_bits & 1:
        raise UnreadableError(f"{damaged}: it is encrypted", info.filename)
    if info.compress_type not in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        # `zipfile` inflates the others without a bound, and uv cannot install them.
        problem = f"{damaged}: it is neither stored nor deflated, as installers expect"
        raise UnreadableError(problem, info.filename)
    try:
        yield
    except _DAMAGE as error:
        raise UnreadableError(f"{damaged}: {error}", info.filename) from None
