"""Where a release is uploaded, and the index that lists what is there already."""

import contextlib
import os
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from packaging.metadata import RawMetadata
from pypi_simple import PYPI_SIMPLE_ENDPOINT, DistributionPackage, NoSuchProjectError

from torchwheel.errors import UncheckedError, UsageError
from torchwheel.indexes.files import fetch_metadata
from torchwheel.indexes.http import connect
from torchwheel.indexes.settings import IndexSettings, Login, UnreachableError, split_credentials
from torchwheel.wheel.archive import UnreadableError
from torchwheel.wording import redact


@dataclass(frozen=True)
class Endpoint:
    """Where uploads go. With no `url` it is uv's default, which is PyPI."""

    url: str | None = None
    login: Login | None = field(default=None, repr=False)

    @classmethod
    def choose(cls, given: str | None = None) -> Self:
        """From the option and from uv's variables."""
        env, login = os.environ, None
        if token := env.get("UV_PUBLISH_TOKEN"):
            login = "__token__", token
        elif password := env.get("UV_PUBLISH_PASSWORD"):
            login = env.get("UV_PUBLISH_USERNAME", ""), password
        # An empty one, as from a variable that a script forgot to set, must not come to mean PyPI.
        if (address := env.get("UV_PUBLISH_URL") if given is None else given) is None:
            return cls(None, login)
        url, own_login = _parse(address, "UV_PUBLISH_URL" if given is None else "--publish-url")
        return cls(url, own_login or login)

    @property
    def is_pypi(self) -> bool:
        return self.url is None or _is_pypi(self.url)

    def __str__(self) -> str:
        return self.url or "PyPI"


@dataclass(frozen=True)
class Index:
    """A simple index. A guessed one has to show that it is an index before it is believed."""

    url: str
    settings: IndexSettings
    login: Login | None = field(default=None, repr=False)
    stands_for_pypi: bool = False
    is_guess: bool = False

    @classmethod
    def of(cls, endpoint: Endpoint, check_url: str | None, settings: IndexSettings) -> Self:
        """The index that lists what `endpoint` has taken."""
        given = check_url or os.environ.get("UV_PUBLISH_CHECK_URL")
        url, login = _parse(given, "--check-url") if given else (_beside(endpoint), None)
        # The upload's password goes to no other server.
        if not login and endpoint.url and urlsplit(url)[:2] == urlsplit(endpoint.url)[:2]:
            login = endpoint.login
        return cls(url, settings, login, _is_pypi(url), not given and not endpoint.is_pypi)

    @classmethod
    def for_review(
        cls, check_url: str | None, settings: IndexSettings, *, for_pypi: bool
    ) -> Self | None:
        """The index that the user names, or else PyPI as the builds reach it."""
        endpoint = Endpoint.choose()
        if check_url or endpoint.url or os.environ.get("UV_PUBLISH_CHECK_URL"):
            return cls.of(endpoint, check_url, settings)
        url, login = split_credentials(settings.mirror or PYPI_SIMPLE_ENDPOINT)
        return cls(url, settings, login, stands_for_pypi=True) if for_pypi else None

    def files_of(self, project: str) -> list[DistributionPackage]:
        """Empty for a name that the index does not have yet. Raises UncheckedError."""
        asked = connect(self.url, self.settings, self.login, stays_on_host=not self.stands_for_pypi)
        try:
            with asked as index:
                with contextlib.suppress(NoSuchProjectError):
                    return index.get_project_page(
                        project, headers={"Cache-Control": "max-age=0"}
                    ).packages
                if self.is_guess:
                    index.s.get(index.endpoint).raise_for_status()
                return []
        except UnreachableError as error:
            problem = f"{self.url} did not say what is published already"
            raise UncheckedError(problem, cause=error.problem, fix=self._fix(error)) from None

    def download(self, package: DistributionPackage, path: Path) -> None:
        """Held to its hashes, if the index lists any. Raises UncheckedError."""
        try:
            with connect(self.url, self.settings, self.login) as index:
                index.download_package(package, path, verify=bool(package.digests))
        except UnreachableError as error:
            raise UncheckedError(f"it could not be downloaded: {error.problem}") from None

    def metadata_of(self, wheel: DistributionPackage) -> RawMetadata:
        """Without the wheel, if the index allows. Raises UncheckedError."""
        try:
            with connect(self.url, self.settings, self.login) as index:
                return fetch_metadata(index.s, wheel.url)
        except (UnreachableError, UnreadableError) as error:
            raise UncheckedError(error.problem) from None

    def _fix(self, error: UnreachableError) -> str:
        if self.settings.offline:
            return "run it again without --offline"
        if error.http_status not in {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}:
            return "check the network, or name the index that lists uploads with --check-url"
        if self.login:
            guessed = ", or name the index that lists uploads with --check-url"
            return "correct the user and password" + (guessed if self.is_guess else "")
        return "give its user and password in UV_PUBLISH_CHECK_URL, or in ~/.netrc"


def _parse(address: str, option: str) -> tuple[str, Login | None]:
    try:
        url, login = split_credentials(address)
        if urlsplit(url).scheme in {"http", "https"} and urlsplit(url).hostname:
            return url, login
    except ValueError:
        pass
    shown = redact(address) if "://" in address else address.rpartition("@")[2]
    raise UsageError(f"{option}: {shown!r} is not a URL", fix="start it with https://")


def _beside(endpoint: Endpoint) -> str:
    """Where most servers keep their index: TestPyPI, pypiserver, GitLab and Nexus among them."""
    if endpoint.url is None:
        return PYPI_SIMPLE_ENDPOINT
    url = endpoint.url.replace("://upload.", "://") if endpoint.is_pypi else endpoint.url
    return url.rstrip("/").removesuffix("/legacy") + "/simple/"


def _is_pypi(url: str) -> bool:
    """TestPyPI counts, since it has the same rules."""
    return f".{urlsplit(url).hostname}".endswith(f".{urlsplit(PYPI_SIMPLE_ENDPOINT).hostname}")
