"""The one way in which torchwheel itself talks to an index. It is slow to import."""

import contextlib
import os
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from pypi_simple import ACCEPT_JSON_PREFERRED, PyPISimple, UnsupportedRepoVersionError
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from torchwheel.indexes.settings import IndexSettings, Login, UnreachableError, split_credentials

_TIMEOUT_SECONDS = (10, 30)  # to connect, to read


@contextlib.contextmanager
def connect(
    url: str, settings: IndexSettings, login: Login | None = None, *, stays_on_host: bool = False
) -> Iterator[PyPISimple]:
    """A client for the index at `url`. Whatever fails in the block raises UnreachableError."""
    if settings.offline:
        raise UnreachableError("the network is switched off")
    bare, own_login = split_credentials(url)
    session = _Session(bare, settings, own_login or login)
    if stays_on_host:
        session.hooks["response"].append(_end_at_another_host)
    try:
        with PyPISimple(bare, session=session, accept=ACCEPT_JSON_PREFERRED) as index:
            yield index
    except requests.HTTPError as error:
        status = error.response.status_code
        raise UnreachableError(f"HTTP {status}", status) from None
    except (OSError, ValueError, UnsupportedRepoVersionError) as error:
        # Only the kind: the text of such an error can quote parts of a URL, password included.
        raise UnreachableError(type(error).__name__) from None


class _Session(requests.Session):
    """Retries as uv does, and sends the index's password to the index's host alone."""

    def __init__(self, index: str, settings: IndexSettings, login: Login | None) -> None:
        super().__init__()
        self._index, self._settings, self._login = index, settings, login
        retry = Retry(
            settings.retries,
            connect=1,  # each further try of these two could be a whole time-out
            read=1,
            status_forcelist=(408, 429, 500, 502, 503, 504),
            backoff_factor=0.25,
            raise_on_status=False,
            retry_after_max=30,
        )
        for scheme in ("http://", "https://"):
            self.mount(scheme, HTTPAdapter(max_retries=retry))

    def request(self, method: str, url: str, **options: Any) -> requests.Response:  # type: ignore[override]  # noqa: ANN401
        url, login = split_credentials(url)
        if not login and urlsplit(url)[:2] == urlsplit(self._index)[:2]:
            login = self._login
        # With each request, because the environment's settings would win over the session's.
        proxy = self._settings.proxy
        options["proxies"] = {"http": proxy, "https": proxy} if proxy else None
        options["verify"] = self._settings.certificates or True
        # As bytes, which is how uv sends them. Requests would encode text as Latin-1.
        options["auth"] = login and tuple(map(os.fsencode, login))
        options["timeout"] = _TIMEOUT_SECONDS
        return super().request(method, url, **options)


def _end_at_another_host(response: requests.Response, **_: object) -> None:
    """Many servers send a name that they lack on to PyPI, whose files are not theirs."""
    target = urljoin(response.url, response.headers.get("Location", ""))
    if response.is_redirect and urlsplit(target).netloc != urlsplit(response.url).netloc:
        response.status_code = HTTPStatus.NOT_FOUND
