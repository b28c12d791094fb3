"""The wheels that a wheelhouse or an index page lists."""

import contextlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Literal

from packaging.tags import Tag
from packaging.utils import BuildTag, InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.indexes.settings import IndexSettings, OutageError, UnreachableError, local_path
from torchwheel.system import storage
from torchwheel.variants import REFERENCE, Platform, Variant
from torchwheel.wording import redact

_Link = tuple[str, str, dict[str, str]]  # a file's name, URL and hashes


@dataclass(frozen=True)
class ListedWheel:
    """One wheel. `page` is where it is listed, with the password that it may need."""

    file: str
    url: str
    hashes: dict[str, str]
    page: str = field(repr=False)
    version: Version
    build: BuildTag
    tags: frozenset[Tag]

    @property
    def release(self) -> Version:
        return Version(self.version.public)

    @property
    def path(self) -> Path | None:
        return local_path(self.url)

    @property
    def rank(self) -> tuple[object, ...]:
        """Of one release, the best is labelled, and then a rebuild, for the oldest Python."""
        minors = [int(tag.abi[3:]) for tag in self.tags if re.fullmatch(r"cp3\d+", tag.abi)]
        is_reference = REFERENCE.installs(self.tags, None)
        return self.version, is_reference, self.build, -min(minors, default=99)


_Answer = list[ListedWheel] | UnreachableError


@dataclass(frozen=True)
class IndexClient:
    """Each page is fetched once, or fails once. `recall` says when its last copy may stand in."""

    settings: IndexSettings
    recall: Literal["never", "offline", "unreachable"] = "never"
    _pages: dict[tuple[str, str], _Answer] = field(default_factory=dict)

    def wheels(self, place: str, project: str) -> list[ListedWheel]:
        """Those in a folder, or on the page at a URL.

        Raises UnreachableError, also for 403 and 404, which a firewall gives as an index does.
        """
        if (place, project) not in self._pages:
            try:
                self._pages[place, project] = _parse(self._links(place, project), place, project)
            except UnreachableError as error:
                self._pages[place, project] = error
        answer = self._pages[place, project]
        if not isinstance(answer, UnreachableError):
            return answer
        if answer.http_status == HTTPStatus.UNAUTHORIZED:
            raise BuildError(
                f"{redact(place)} refused the credentials (HTTP 401)",
                fix="give the user and password in its URL, percent-encoded, or in ~/.netrc",
            )
        occasions = {"unreachable", "offline"} if self.settings.offline else {"unreachable"}
        if self.recall in occasions and (text := storage.read_stamp(_last_seen(place, project))):
            return _parse(json.loads(text), place, project)
        raise answer

    def reachable(self, place: str, project: str) -> list[ListedWheel]:
        """The same, but none if the place does not answer. An outage raises OutageError."""
        try:
            return self.wheels(place, project)
        except OutageError as error:
            raise error.at(place) from None
        except UnreachableError:
            return []

    def _links(self, place: str, project: str) -> list[_Link]:
        if "://" not in place:
            return [(path.name, path.as_uri(), {}) for path in Path(place).glob("*.whl")]
        from pypi_simple import ProjectPage

        from torchwheel.indexes.http import connect

        if folder := local_path(place):
            file = folder / "index.html"
            if not file.is_file():
                raise UnreachableError(f"there is no {file}")
            page = ProjectPage.from_html(project, file.read_bytes(), place)
        else:
            with connect(place, self.settings) as index:
                response = index.s.get(place)
                response.raise_for_status()
                page = ProjectPage.from_response(response, project)
        links = [(p.filename, p.url, p.digests) for p in page.packages if not p.is_yanked]
        if self.recall != "never":
            masked = [(name, redact(url), hashes) for name, url, hashes in links]
            storage.write_atomically(_last_seen(place, project), json.dumps(masked))
        return links


def by_release(
    wheels: Iterable[ListedWheel], variant: Variant | None, platform: Platform, python: str | None
) -> dict[Version, ListedWheel]:
    """The best wheel of each release that could serve. One with no label suits any variant."""
    labels = {None, variant and variant.name}
    usable = [w for w in wheels if w.version.local in labels and platform.installs(w.tags, python)]
    return {wheel.release: wheel for wheel in sorted(usable, key=lambda wheel: wheel.rank)}


def _last_seen(page: str, project: str) -> Path:
    return storage.cache_folder() / "sources" / storage.digest(redact(page), project)


def _parse(links: Iterable[_Link], page: str, project: str) -> list[ListedWheel]:
    wheels = []
    for file, url, hashes in links:
        with contextlib.suppress(InvalidWheelFilename):
            name, version, build, tags = parse_wheel_filename(file)
            if name == project:
                wheels.append(ListedWheel(file, url, hashes, page, version, build, tags))
    return wheels
