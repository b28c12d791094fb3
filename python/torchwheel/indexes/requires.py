"""What a wheel on an index requires, read without downloading the wheel."""

import email.parser
import io
import json
import re
import zipfile
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement

from torchwheel.indexes.client import Offer, UnreachableError
from torchwheel.indexes.settings import IndexSettings, split_credentials
from torchwheel.system import storage
from torchwheel.wording import redact

if TYPE_CHECKING:
    from requests import Response, Session

_TIMEOUT_SECONDS = (10, 30)  # to connect, to read
_CHUNK = 256 << 10
_LARGEST_DOWNLOAD = 64 << 20  # admits any companion, but not torch


def requirements_of(offer: Offer, page: str, settings: IndexSettings) -> list[Requirement]:
    """`page` is where the wheel was offered. Raises UnreachableError."""
    location = offer.location
    if isinstance(location, str) and location.startswith("file:"):
        location = Path(url2pathname(urlsplit(location).path))
    try:
        if isinstance(location, Path):
            texts = _requires_dist(_metadata_in(location))
        else:
            texts = _remembered(location, page, settings)
        return [Requirement(text) for text in texts]
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        # Only the kind: the text of such an error can quote parts of the URL, password included.
        raise UnreachableError(type(error).__name__) from None


def _remembered(url: str, page: str, settings: IndexSettings) -> list[str]:
    """A published file never changes, so it is asked about once."""
    memo = storage.cache_folder() / "requires" / storage.digest(redact(url))
    if text := storage.read_stamp(memo):
        return list(json.loads(text))
    if settings.offline:
        raise UnreachableError("the network is switched off")
    bare = split_credentials(url)[0]
    with _session(bare, page, settings) as session:
        texts = _requires_dist(_fetch_metadata(session, bare))
    storage.write_atomically(memo, json.dumps(texts))
    return texts


def _session(url: str, page: str, settings: IndexSettings) -> "Session":
    import requests

    session = requests.Session()
    bare_page, credentials = split_credentials(page)
    if urlsplit(bare_page)[:2] == urlsplit(url)[:2]:  # a page may link to another's host
        session.auth = credentials
    session.verify = settings.certificates or True
    if settings.proxy:
        session.proxies = dict.fromkeys(("http", "https"), settings.proxy)
    return session


def _get(session: "Session", url: str, byte_range: str | None = None) -> "Response":
    return session.get(
        url,
        headers={"Range": f"bytes={byte_range}", "Accept-Encoding": None} if byte_range else None,
        stream=True,
        timeout=_TIMEOUT_SECONDS,
        # Given again, because the environment's settings would win over the session's.
        verify=session.verify,
        proxies=dict(session.proxies),
    )


def _fetch_metadata(session: "Session", url: str) -> bytes:
    """From the file beside the wheel (PEP 658), which many mirrors lack, or else from the wheel."""
    with _get(session, f"{url}.metadata") as beside:
        if beside.ok and b"Metadata-Version:" in beside.content:
            return beside.content
    with _get(session, url, "0-0") as probe:
        if not probe.ok:
            raise UnreachableError(f"HTTP {probe.status_code}")
        if content_range := probe.headers.get("Content-Range"):
            remote = _RemoteFile(session, url, int(content_range.rpartition("/")[2]))
            return _metadata_in(io.BufferedReader(remote, _CHUNK))
        whole = probe.raw.read(_LARGEST_DOWNLOAD, decode_content=True)
    if len(whole) >= _LARGEST_DOWNLOAD:
        raise UnreachableError("it serves neither a wheel's metadata nor a part of a wheel")
    return _metadata_in(io.BytesIO(whole))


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
        byte_range = f"{self._position}-{self._position + count - 1}"
        with _get(self._session, self._url, byte_range) as part:
            if "Content-Range" not in part.headers or len(part.content) != count:
                raise UnreachableError(f"HTTP {part.status_code} for a part of a wheel")
            buffer[:count] = part.content
        self._position += count
        return count


def _metadata_in(wheel: Path | IO[bytes]) -> bytes:
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                return archive.read(name)
    raise zipfile.BadZipFile


def _requires_dist(metadata: bytes) -> list[str]:
    headers = email.parser.HeaderParser().parsestr(metadata.decode(errors="replace"))
    return headers.get_all("Requires-Dist", [])
