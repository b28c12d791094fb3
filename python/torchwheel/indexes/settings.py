"""Which indexes and wheelhouses to use: the few of the user's settings that are honoured."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from torchwheel.errors import UncheckedError, UsageError
from torchwheel.indexes import settings_files as files
from torchwheel.system import environ, storage
from torchwheel.variants import TorchBuild
from torchwheel.wording import conceal_tokens_in, redact

DEFAULT_TORCH_INDEX = "https://download.pytorch.org/whl/{variant}"
_RETRIES = 3  # uv's default

# These say how to reach a package or where to keep it, never which package to take.
_HARMLESS_UV_PREFIXES = (
    "UV_CACHE_DIR", "UV_CONCURRENT_", "UV_HTTP_", "UV_KEYRING_PROVIDER",
    "UV_LINK_MODE", "UV_LOCK_TIMEOUT",
    "UV_PYTHON_DOWNLOADS", "UV_PYTHON_INSTALL_",
)  # fmt: skip


Login = tuple[str, str]  # a user and a password


class UnreachableError(UncheckedError):
    """An index gave no usable answer, so what it holds is unknown."""

    def __init__(self, problem: str, http_status: int | None = None) -> None:
        super().__init__(problem)
        self.http_status = http_status


class OutageError(UnreachableError):
    """An index is there and failing, which is no reason to believe another in its place."""

    def at(self, place: str) -> Self:
        named = type(self)(f"{redact(place)} is failing: {self.problem}", self.http_status)
        named.fix = "run again later, or name another source of its packages"
        return named


@dataclass(frozen=True)
class IndexSettings:
    """`torch_index` is a URL template, or None to go straight to the default index."""

    torch_index: str | None = field(default=DEFAULT_TORCH_INDEX, repr=False)
    mirror: str | None = field(default=None, repr=False)
    wheelhouses: tuple[str, ...] = field(default=(), repr=False)
    certificates: str | None = None
    system_certificates: bool = False
    insecure_hosts: tuple[str, ...] = ()
    proxy: str | None = field(default=None, repr=False)
    offline: bool = False
    retries: int = _RETRIES
    is_torch_index_set: bool = False  # by the environment, which wins over a configuration
    extra_indexes: tuple[str, ...] = field(default=(), repr=False)
    # The extra indexes in pip's and uv's settings, each with the setting that names it.
    ignored: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def from_environment(cls, find_links: Sequence[str] = (), *, offline: bool = False) -> Self:
        env, pip = os.environ, files.of_pip()
        for link in find_links:
            if not _wheelhouse(link):
                raise UsageError(f"--find-links: there is no folder {link}")
        links = [*find_links, *_links("UV_FIND_LINKS", ","), *_links("PIP_FIND_LINKS", None)]
        mirrors = (env.get(name) for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"))
        bundles = (env.get(name) for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"))
        retries = env.get("UV_HTTP_RETRIES", "")
        torch_index, uv = env.get("TORCHWHEEL_TORCH_INDEX", "").strip(), list(files.of_uv())
        return cls(
            torch_index=_torch_index(torch_index),
            is_torch_index_set=bool(torch_index),
            ignored=dict(files.extra_indexes(pip, uv)),
            mirror=next(
                filter(None, [*mirrors, *files.uv_mirrors(uv), pip.get("index-url")]), None
            ),
            wheelhouses=tuple(dict.fromkeys(filter(None, map(_wheelhouse, links)))),
            certificates=next(filter(None, [*bundles, pip.get("cert")]), None),
            system_certificates=files.wants_system_certificates(uv),
            insecure_hosts=tuple(files.insecure_hosts(pip, uv)),
            proxy=env.get("PIP_PROXY") or pip.get("proxy"),
            offline=offline or env.get("UV_OFFLINE", "").lower() in files.TRUE,
            retries=int(retries) if retries.isdecimal() else _RETRIES,
        )

    def __post_init__(self) -> None:
        for url in filter(
            None, (self.torch_index, self.mirror, *self.wheelhouses, *self.extra_indexes)
        ):
            split_credentials(url)  # a password that cannot be read is refused before it is sent
            conceal_tokens_in(url)

    def configured(self, torch_index: str | None, extra_indexes: Sequence[str]) -> Self:
        """With the keys of a target."""
        own = replace(self, extra_indexes=tuple(extra_indexes))
        if torch_index and not self.is_torch_index_set:
            return replace(own, torch_index=_torch_index(torch_index))
        return own

    def indexes_for(self, torch: TorchBuild) -> list[str]:
        """Where to look for that build, in order."""
        if not (template := self.torch_index):
            return []
        places = (template.replace("{variant}", torch.variant.name), index_of(torch, template))
        return list(dict.fromkeys(place.rstrip("/") for place in places))

    @property
    def ignored_in_words(self) -> str:
        """Empty if no extra index is ignored."""
        used = {_bare(url) for url in (*self.extra_indexes, self.mirror or "")}
        settings = [
            name for name, urls in self.ignored.items() if {*map(_bare, urls.split())} - used
        ]
        return f"the extra index in {', '.join(settings)} is ignored" if settings else ""

    @property
    def default_index(self) -> str:
        from pypi_simple import PYPI_SIMPLE_ENDPOINT

        return as_url(self.mirror or PYPI_SIMPLE_ENDPOINT).rstrip("/")

    def default_page(self, project: str) -> str:
        """The project's page on the default index."""
        return f"{self.default_index}/{project}/"

    def uv_environ(self) -> dict[str, str]:
        """The environment for uv. URLs travel here, since arguments are visible to every user."""
        env = environ.inherited() | {"UV_NO_CONFIG": "1", "UV_NO_PROGRESS": "1", "NO_COLOR": "1"}
        env |= {k: v for k, v in os.environ.items() if k.startswith(_HARMLESS_UV_PREFIXES)}
        chosen = {
            "UV_DEFAULT_INDEX": self.mirror,
            "UV_OFFLINE": "1" if self.offline else None,
            "SSL_CERT_FILE": self.certificates,
            "UV_SYSTEM_CERTS": "1" if self.system_certificates else None,
            "UV_INSECURE_HOST": " ".join(self.insecure_hosts),
            "HTTP_PROXY": self.proxy,
            "HTTPS_PROXY": self.proxy,
        }
        return env | {name: value for name, value in chosen.items() if value}


def index_of(torch: TorchBuild, template: str = DEFAULT_TORCH_INDEX) -> str:
    """PyTorch keeps nightlies apart, in `whl/nightly/cpu` beside `whl/cpu`."""
    is_apart = torch.release.is_devrelease and "/nightly/" not in template
    channel = template.replace("/{variant}", "/nightly/{variant}") if is_apart else template
    return channel.replace("{variant}", torch.variant.name)


def split_credentials(url: str) -> tuple[str, Login | None]:
    """Return the URL without its credentials, and those as (user, password)."""
    if found := re.search(r"(?<=://)([^/?#]*)@", url):
        user, _, password = found[1].partition(":")
        return url.replace(found[0], "", 1), (unquote(user), unquote(password))
    if re.search(r"://[^/?#:\[]*:(?!\d+/).*@", url):  # what follows the colon is no port
        raise UsageError(
            f"the password in the URL cannot be read: {redact(url)}",
            fix="write a / in it as %2F, a ? as %3F and a # as %23",
        )
    return url, None


def as_url(place: str) -> str:
    return place if "://" in place else Path(place).resolve().as_uri()


def local_path(url: str) -> Path | None:
    if not url.startswith("file:"):
        return None
    host, path = urlsplit(url).netloc, unquote(urlsplit(url).path)
    if os.name != "nt":
        return Path(path)
    is_shared = host not in {"", "localhost"} and not host.endswith(":")
    return Path(
        f"//{host}{path}" if is_shared else re.sub(r"^(localhost)?/(?=\w:)", "", host + path)
    )


def _bare(url: str) -> str:
    """Without the name that uv allows in front of it, its credentials and its last slash."""
    return re.sub(r"^[\w.-]+=|(?<=://)[^/]*@|/$", "", url)


def _torch_index(value: str) -> str | None:
    if value.lower() == "pypi":
        return None
    if value and not value.startswith(("http://", "https://", "file://")):
        raise UsageError(
            f"TORCHWHEEL_TORCH_INDEX is {redact(value)!r}, which is not a URL",
            fix=f"set it to pypi, or to a template such as {DEFAULT_TORCH_INDEX}",
        )
    return value or DEFAULT_TORCH_INDEX


def _links(variable: str, separator: str | None) -> list[str]:
    value = os.environ.get(variable, "").strip()
    if value and os.path.isdir(value):  # noqa: PTH112 - never raises, however long the value is
        return [value]
    return [link.strip() for link in value.split(separator) if link.strip()]


def _wheelhouse(link: str) -> str | None:
    """A web page's URL, or a folder's absolute path, or None if there is no such folder."""
    if link.startswith(("http://", "https://")):
        return link
    path = storage.with_home(local_path(link) or link)
    return str(path.resolve()) if path.is_dir() else None
