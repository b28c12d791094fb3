"""The one way in which torchwheel itself talks to an index. It is slow to import."""

import contextlib
import functools
import os
import ssl
import warnings
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

import requests
from pypi_simple import ACCEPT_JSON_PREFERRED, PyPISimple, UnsupportedRepoVersionError
from requests.adapters import HTTPAdapter
from urllib3 import Retry
from urllib3.exceptions import InsecureRequestWarning, ProtocolError, ReadTimeoutError

from torchwheel.indexes.settings import (
    IndexSettings,
    Login,
    OutageError,
    UnreachableError,
    split_credentials,
)

_T = TypeVar("_T")
_PASSING = {408, 429, *range(500, 600)}
_TIMEOUT_SECONDS = (10, 30)  # to connect, to read

warnings.filterwarnings("ignore", category=InsecureRequestWarning)  # only at the user's request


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
        kind = OutageError if status in _PASSING else UnreachableError
        raise kind(f"HTTP {status}", status) from None
    except requests.exceptions.InvalidHeader:
        raise OutageError("it asks to be tried again, at a time that cannot be read") from None
    except UnsupportedRepoVersionError:
        raise OutageError("its pages are of a newer format; upgrade pypi-simple") from None
    except (OSError, ValueError) as error:
        if _was_cut(error):
            raise OutageError("the connection was cut, or timed out") from None
        # Only the kind: the text of such an error can quote parts of a URL, password included.
        raise UnreachableError(type(error).__name__) from None


def again_if_cut(settings: IndexSettings, fetch: Callable[[], _T]) -> _T:
    """Urllib3 tries again only until the headers have come."""
    for _ in range(settings.retries):
        with contextlib.suppress(requests.exceptions.ChunkedEncodingError):
            return fetch()
    return fetch()


def _was_cut(error: Exception) -> bool:
    """As against one that was never made, which is how a machine without a route finds it."""
    inner = error.args[0] if error.args else None
    return isinstance(getattr(inner, "reason", inner), ProtocolError | ReadTimeoutError)


class _SystemTrust(HTTPAdapter):
    """Trusts the system's certificates besides those that come with requests."""

    @functools.cached_property
    def _context(self) -> ssl.SSLContext:
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def build_connection_pool_key_attributes(self, *arguments: Any) -> Any:  # noqa: ANN401
        host, pool = super().build_connection_pool_key_attributes(*arguments)
        is_checked = pool["cert_reqs"] == "CERT_REQUIRED"
        return host, pool | ({"ssl_context": self._context} if is_checked else {})


class _Session(requests.Session):
    """Retries as uv does, and sends the index's password to the index's host alone."""

    def __init__(self, index: str, settings: IndexSettings, login: Login | None) -> None:
        super().__init__()
        self._index, self._settings, self._login = index, settings, login
        retry = Retry(
            settings.retries,
            connect=1,  # each further try could be a whole time-out
            status_forcelist=_PASSING,
            backoff_factor=0.25,
            raise_on_status=False,
            retry_after_max=30,
        )
        adapter = _SystemTrust if settings.system_certificates else HTTPAdapter
        for scheme in ("http://", "https://"):
            self.mount(scheme, adapter(max_retries=retry))

    def request(self, method: str, url: str, **options: Any) -> requests.Response:  # type: ignore[override]  # noqa: ANN401
        url, login = split_credentials(url)
        if not login and urlsplit(url)[:2] == urlsplit(self._index)[:2]:
            login = self._login
        # With each request, because the environment's settings would win over the session's.
        proxy = self._settings.proxy
        options["proxies"] = {"http": proxy, "https": proxy} if proxy else None
        # As bytes, which is how uv sends them. Requests would encode text as Latin-1.
        options["auth"] = login and tuple(map(os.fsencode, login))
        options["timeout"] = _TIMEOUT_SECONDS
        return again_if_cut(
            self._settings, functools.partial(super().request, method, url, **options)
        )

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:  # noqa: ANN401
        """Here, because a redirect can lead from an insecure host to another."""
        parts = urlsplit(request.url or "")
        names = {"*", parts.hostname, parts.netloc, f"{parts.scheme}://{parts.netloc}"}
        is_checked = names.isdisjoint(host.rstrip("/") for host in self._settings.insecure_hosts)
        options["verify"] = is_checked and (self._settings.certificates or True)
        return super().send(request, **options)


def _end_at_another_host(response: requests.Response, **_: object) -> None:
    """Many servers send a name that they lack on to PyPI, whose files are not theirs."""
    target = urljoin(response.url, response.headers.get("Location", ""))
    if response.is_redirect and urlsplit(target).netloc != urlsplit(response.url).netloc:
        response.status_code = HTTPStatus.NOT_FOUND
