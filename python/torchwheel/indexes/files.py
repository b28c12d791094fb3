"""The bytes of a listed wheel: all of them, or only enough to tell what it requires."""

import contextlib
import io
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement

from torchwheel.indexes.client import ListedWheel
from torchwheel.indexes.settings import IndexSettings, UnreachableError
from torchwheel.system import storage
from torchwheel.wheel.archive import Archive, UnreadableError, open_archive
from torchwheel.wording import redact

if TYPE_CHECKING:
    from requests import Session

_CHUNK = 256 << 10
_LARGEST_DOWNLOAD = 64 << 20  # admits any companion, but not torch


@contextlib.contextmanager
def downloaded(wheel: ListedWheel, settings: IndexSettings) -> Iterator[Path]:
    """The file, held to its hashes, for as long as the block runs. Raises UnreachableError."""
    sys.stderr.write(f"reading {wheel.file}\n")
    if wheel.path:
        yield wheel.path
        return
    from pypi_simple import DistributionPackage

    from torchwheel.indexes.http import again_if_cut, connect

    link = {"filename": wheel.file, "url": wheel.url, "hashes": wheel.hashes}
    # Not the system's temporary folder, which is often in memory.
    storage.cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=storage.cache_folder()) as folder:
        package, path = (
            DistributionPackage.from_json_data(link),
            Path(folder, Path(wheel.file).name),
        )
        try:
            with connect(wheel.page, settings) as index:
                verify = bool(wheel.hashes)
                again_if_cut(settings, lambda: index.download_package(package, path, verify=verify))
        except UnreachableError as error:
            raise UnreachableError(f"{wheel.file} could not be downloaded: {error}") from None
        yield path


def requirements_of(wheel: ListedWheel, settings: IndexSettings) -> list[Requirement]:
    """A published file never changes, so it is asked about once. Raises UnreachableError."""
    memo = storage.cache_folder() / "requires" / storage.digest(redact(wheel.url))
    try:
        if wheel.path:
            with open_archive(wheel.path) as archive:
                texts = archive.metadata().get("requires_dist", [])
        elif remembered := storage.read_stamp(memo):
            texts = json.loads(remembered)
        else:
            from torchwheel.indexes.http import connect

            with connect(wheel.page, settings) as index:
                texts = fetch_metadata(index.s, wheel.url).get("requires_dist", [])
            storage.write_atomically(memo, json.dumps(texts))
        return [Requirement(text) for text in texts]
    except (UnreadableError, InvalidRequirement) as error:
        raise UnreachableError(f"{wheel.file}: {error}") from None


def fetch_metadata(session: "Session", url: str) -> RawMetadata:
    """From the file beside the wheel (PEP 658), which many mirrors lack, or else from the wheel."""
    beside = session.get(f"{url}.metadata")
    if beside.ok and b"Metadata-Version:" in beside.content:
        return parse_email(beside.text)[0]
    with session.get(url, headers=_range(0, 0), stream=True) as first:
        first.raise_for_status()
        if content_range := first.headers.get("Content-Range"):
            remote = _RemoteFile(session, url, int(content_range.rpartition("/")[2]))
            return Archive(io.BufferedReader(remote, _CHUNK)).metadata()
        whole = first.raw.read(_LARGEST_DOWNLOAD, decode_content=True)
    if len(whole) >= _LARGEST_DOWNLOAD:
        raise UnreachableError("it serves neither a wheel's metadata nor a part of a wheel")
    return Archive(io.BytesIO(whole)).metadata()


def _range(first: int, last: int) -> dict[str, str]:
    return {"Range": f"bytes={first}-{last}", "Accept-Encoding": "identity"}


class _RemoteFile(io.RawIOBase):
    """A file that is read through range requests."""

    def __init__(self, session: "Session", url: str, size: int) -> None:
        self._session, self._url, self._size, self._position = session, url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:  # noqa: ANN401
        count = min(len(buffer), self._size - self._position)
        if count <= 0:
            return 0
        headers = _range(self._position, self._position + count - 1)
        with self._session.get(self._url, headers=headers, stream=True) as part:
            if "Content-Range" not in part.headers or len(part.content) != count:
                raise UnreachableError(f"HTTP {part.status_code} for a part of a wheel")
            buffer[:count] = part.content
        self._position += count
        return count
