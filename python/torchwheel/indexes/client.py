"""List the wheels that a folder or an index page offers."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from torchwheel.errors import BuildError, UncheckedError
from torchwheel.indexes.settings import IndexSettings, split_credentials
from torchwheel.wording import redact

if TYPE_CHECKING:
    from pypi_simple import ProjectPage

_TIMEOUT_SECONDS = (10, 30)  # to connect, to read


class UnreachableError(UncheckedError):
    """An index gave no usable answer, so what it holds is unknown."""


@dataclass(frozen=True)
class Offer:
    """One wheel. `location` is its URL, or its path if it lies in a local folder."""

    version: Version
    tags: frozenset[Tag]
    location: str | Path


def list_wheels(place: str, project: str, settings: IndexSettings) -> list[Offer]:
    """The project's wheels in a folder, or on the page at a URL."""
    if "://" not in place:
        return _offers(project, ((path.name, path) for path in Path(place).glob("*.whl")))
    packages = fetch_page(place, project, settings).packages
    return _offers(project, ((p.filename, p.url) for p in packages if not p.is_yanked))


def fetch_page(url: str, project: str, settings: IndexSettings) -> "ProjectPage":
    """Raises UnreachableError, also for 403 and 404, which a firewall gives as an index does."""
    import requests
    from pypi_simple import ProjectPage, UnsupportedContentTypeError

    if url.startswith("file:"):
        page = Path(url2pathname(urlsplit(url).path), "index.html")
        if not page.is_file():
            raise UnreachableError(f"there is no {page}")
        return ProjectPage.from_html(project, page.read_bytes(), url)
    if settings.offline:
        raise UnreachableError("the network is switched off")
    try:
        bare, credentials = split_credentials(url)
        response = requests.get(
            bare,
            auth=credentials,
            timeout=_TIMEOUT_SECONDS,
            verify=settings.certificates or True,
            proxies=dict.fromkeys(("http", "https"), settings.proxy) if settings.proxy else None,
        )
        if response.status_code == requests.codes.unauthorized:
            raise BuildError(
                f"{redact(url)} refused the credentials (HTTP 401)",
                fix="give the user and password in its URL, percent-encoded, or in ~/.netrc",
            )
        if not response.ok:
            raise UnreachableError(f"HTTP {response.status_code}")
        return ProjectPage.from_response(response, project)
    except (OSError, ValueError, UnsupportedContentTypeError) as error:
        # Only the kind: the text of such an error can quote parts of the URL, password included.
        raise UnreachableError(type(error).__name__) from None


def _offers(project: str, files: Iterable[tuple[str, str | Path]]) -> list[Offer]:
    offers = []
    for file_name, location in files:
        with contextlib.suppress(InvalidWheelFilename):
            name, version, _, tags = parse_wheel_filename(file_name)
            if name == project:
                offers.append(Offer(version, tags, location))
    return offers
