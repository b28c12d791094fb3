"""Download a torch and its CUDA packages, one file at a time, and delete each once it is read."""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import requests
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from torchwheel.audit.torches import (
    Library,
    Torch,
    cuda_requirements,
    is_cuda_package,
    read_package,
)
from torchwheel.errors import UncheckedError, UsageError
from torchwheel.indexes.client import Offer, UnreachableError, list_wheels
from torchwheel.indexes.settings import IndexSettings, split_credentials
from torchwheel.install.companions import default_page
from torchwheel.install.uv import Uv
from torchwheel.plan.config.values import RUNNING_PYTHON
from torchwheel.system import storage
from torchwheel.system.process import Runner
from torchwheel.variants.names import TorchBuild
from torchwheel.wheel.identify import build_of_wheel
from torchwheel.wording import redact

_TIMEOUT_SECONDS = (10, 120)  # to connect, to read


@dataclass(frozen=True)
class Fetcher:
    """Its methods raise UncheckedError for what cannot be had."""

    settings: IndexSettings
    say: Callable[[str], None]
    _packages: dict[tuple[str, str], list[Library]] = field(default_factory=dict)

    def labelled(self, build: TorchBuild) -> Torch | None:
        """From a wheelhouse or the variant's index, or None if neither has it."""
        index = self.settings.index_for(build.variant)
        for place in [*self.settings.wheelhouses, *([f"{index}/torch/"] if index else [])]:
            with contextlib.suppress(UnreachableError):
                offers = self._offers(place, "torch")
                if fitting := [offer for offer in offers if _is_build(offer, build)]:
                    return self._torch(fitting[-1])
        return None

    def default(self, release: Version) -> Torch:
        """The default index's build of a release, whichever variant that is."""
        return self._torch(self._default_offer("torch", release))

    def default_offers(self, project: str) -> list[Offer]:
        try:
            return self._offers(default_page(project, self.settings), project)
        except UnreachableError as error:
            problem = f"the default index did not list {project}: {error.problem}"
            raise UncheckedError(problem) from None

    def from_wheel(self, wheel: Path) -> Torch:
        build, libraries, requires = _read_torch(wheel)
        return Torch(build, (*libraries, *self._cuda_libraries(requires)))

    def _torch(self, offer: Offer) -> Torch:
        with self._download(offer) as wheel:
            build, libraries, requires = _read_torch(wheel)
        return Torch(build, (*libraries, *self._cuda_libraries(requires)))

    def _cuda_libraries(self, requires: list[str]) -> Iterator[Library]:
        if not (wanted := [*map(str, cuda_requirements(requires))]):
            return
        versions = Uv(Runner(), self.settings).resolve(wanted, RUNNING_PYTHON)
        if versions is None:
            raise UncheckedError("the default index lacks the CUDA packages that it requires")
        for name, version in sorted(versions.items()):
            if is_cuda_package(name) and (name, version) not in self._packages:
                with self._download(self._default_offer(name, Version(version))) as wheel:
                    self._packages[name, version] = read_package(wheel, name)[0]
            yield from self._packages.get((name, version), ())

    def _default_offer(self, project: str, version: Version) -> Offer:
        if offers := [offer for offer in self.default_offers(project) if offer.version == version]:
            return offers[-1]
        raise UncheckedError(f"the default index has no {project} {version} for Linux on x86_64")

    def _offers(self, place: str, project: str) -> list[Offer]:
        """The wheels for Linux on x86_64, with the best last: a rebuild, for the oldest Python."""
        offers = [
            offer
            for offer in list_wheels(place, project, self.settings)
            if any(re.fullmatch(r"any|(many)?linux.*_x86_64", tag.platform) for tag in offer.tags)
        ]
        return sorted(offers, key=_preference)

    @contextlib.contextmanager
    def _download(self, offer: Offer) -> Iterator[Path]:
        self.say(f"reading {_file_name(offer)}")
        url = offer.location
        if isinstance(url, Path) or url.startswith("file:"):
            yield url if isinstance(url, Path) else Path(url2pathname(urlsplit(url).path))
            return
        # Not the system's temporary folder, which is often in memory.
        storage.cache_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=storage.cache_folder(), suffix=".partial") as file:
            file.writelines(self._stream(url))
            file.flush()
            yield Path(file.name)

    def _stream(self, url: str) -> Iterator[bytes]:
        bare, credentials = split_credentials(url)
        proxy = self.settings.proxy
        try:
            with requests.get(
                bare,
                auth=credentials,
                stream=True,
                timeout=_TIMEOUT_SECONDS,
                verify=self.settings.certificates or True,
                proxies=dict.fromkeys(("http", "https"), proxy) if proxy else None,
            ) as response:
                response.raise_for_status()
                yield from response.iter_content(1 << 20)
        except requests.RequestException as error:
            kind = type(error).__name__  # its text can quote the password
            raise UncheckedError(f"{redact(url)} could not be downloaded: {kind}") from None


def _read_torch(wheel: Path) -> tuple[TorchBuild, list[Library], list[str]]:
    libraries, requires = read_package(wheel, "torch")
    if not (build := build_of_wheel(wheel)):
        raise UsageError(f"{wheel.name} is not a wheel of torch: it has no torch/version.py")
    return build, libraries, requires


def _is_build(offer: Offer, build: TorchBuild) -> bool:
    """A wheel without a local version is PyPI's, and only its contents tell its variant."""
    if offer.version.local or offer.version != build.release:
        return str(offer.version) == str(build)
    return isinstance(offer.location, Path) and build_of_wheel(offer.location) == build


def _file_name(offer: Offer) -> str:
    return unquote(str(offer.location).partition("#")[0].partition("?")[0].rpartition("/")[2])


def _preference(offer: Offer) -> tuple[object, ...]:
    minors = [int(tag.abi[3:]) for tag in offer.tags if re.fullmatch(r"cp3\d+", tag.abi)]
    return parse_wheel_filename(_file_name(offer))[2], -min(minors, default=99)
