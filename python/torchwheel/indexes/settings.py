"""Which indexes and wheelhouses to use: the few of the user's settings that are honoured."""

import configparser
import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from torchwheel.errors import UncheckedError, UsageError
from torchwheel.system import environ, read_toml
from torchwheel.variants import TorchBuild
from torchwheel.wording import redact

DEFAULT_TORCH_INDEX = "https://download.pytorch.org/whl/{variant}"
_RETRIES = 3  # uv's default

# These say how to reach a package or where to keep it, never which package to take.
_HARMLESS_UV_PREFIXES = (
    "UV_CACHE_DIR", "UV_CONCURRENT_", "UV_HTTP_", "UV_INSECURE_HOST", "UV_KEYRING_PROVIDER",
    "UV_LINK_MODE", "UV_LOCK_TIMEOUT", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS",
    "UV_PYTHON_DOWNLOADS", "UV_PYTHON_INSTALL_",
)  # fmt: skip


Login = tuple[str, str]  # a user and a password


class UnreachableError(UncheckedError):
    """An index gave no usable answer, so what it holds is unknown."""

    def __init__(self, problem: str, http_status: int | None = None) -> None:
        super().__init__(problem)
        self.http_status = http_status


@dataclass(frozen=True)
class IndexSettings:
    """`torch_index` is a URL template, or None to go straight to the default index."""

    torch_index: str | None = field(default=DEFAULT_TORCH_INDEX, repr=False)
    mirror: str | None = field(default=None, repr=False)
    wheelhouses: tuple[str, ...] = field(default=(), repr=False)
    certificates: str | None = None
    proxy: str | None = field(default=None, repr=False)
    offline: bool = False
    retries: int = _RETRIES
    is_torch_index_set: bool = False  # by the environment, which wins over a configuration
    extra_indexes: tuple[str, ...] = field(default=(), repr=False)
    # The extra indexes in pip's and uv's settings, each with the setting that names it.
    ignored: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def from_environment(cls, find_links: Sequence[str] = (), *, offline: bool = False) -> Self:
        env, pip = os.environ, _pip_settings()
        for link in find_links:
            if not _wheelhouse(link):
                raise UsageError(f"--find-links: there is no folder {link}")
        links = [*find_links, *_links("UV_FIND_LINKS", ","), *_links("PIP_FIND_LINKS", None)]
        mirrors = (env.get(name) for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"))
        bundles = (env.get(name) for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"))
        retries = env.get("UV_HTTP_RETRIES", "")
        torch_index, uv = env.get("TORCHWHEEL_TORCH_INDEX", "").strip(), list(_uv_settings())
        return cls(
            torch_index=_torch_index(torch_index),
            is_torch_index_set=bool(torch_index),
            ignored=dict(_extra_indexes(pip, uv)),
            mirror=next(filter(None, [*mirrors, *_uv_mirrors(uv), pip.get("index-url")]), None),
            wheelhouses=tuple(dict.fromkeys(filter(None, map(_wheelhouse, links)))),
            certificates=next(filter(None, [*bundles, pip.get("cert")]), None),
            proxy=env.get("PIP_PROXY") or pip.get("proxy"),
            offline=offline or env.get("UV_OFFLINE", "").lower() in {"1", "true"},
            retries=int(retries) if retries.isdecimal() else _RETRIES,
        )

    def __post_init__(self) -> None:
        for url in filter(
            None, (self.torch_index, self.mirror, *self.wheelhouses, *self.extra_indexes)
        ):
            split_credentials(url)  # a password that cannot be read is refused before it is sent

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
    return Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None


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
    path = (local_path(link) or Path(link)).expanduser()
    return str(path.resolve()) if path.is_dir() else None


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_settings() -> Mapping[str, str]:
    """The settings in pip's own files, where companies tend to name their mirror."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    files: list[str | Path] = [
        "/etc/xdg/pip/pip.conf",
        "/etc/pip.conf",
        Path.home() / ".pip/pip.conf",
        _config_home() / "pip/pip.conf",
        chosen,
    ]
    parser = configparser.RawConfigParser()
    with contextlib.suppress(configparser.Error, UnicodeDecodeError):  # pip itself will complain
        parser.read([] if chosen == os.devnull else files, encoding="utf-8")
    sections = [parser[name] for name in ("global", "install") if parser.has_section(name)]
    return {key.replace("_", "-"): value for section in sections for key, value in section.items()}


def _uv_settings() -> Iterator[dict[str, Any]]:
    """The user's uv.toml, then the system's."""
    paths = (_config_home() / "uv/uv.toml", Path("/etc/uv/uv.toml"))
    for path in () if os.environ.get("UV_NO_CONFIG") else paths:
        with contextlib.suppress(ValueError):  # absent, or uv itself will complain
            yield read_toml(path)


def _uv_mirrors(files: Sequence[dict[str, Any]]) -> Iterator[str | None]:
    for settings in files:
        yield from (i.get("url") for i in settings.get("index", []) if i.get("default"))
        yield settings.get("index-url") or settings.get("pip", {}).get("index-url")


def _extra_indexes(
    pip: Mapping[str, str], uv: Sequence[dict[str, Any]]
) -> Iterator[tuple[str, str]]:
    """Each setting that can name some, and their URLs with spaces between."""
    for name in ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX"):
        yield name, os.environ.get(name, "")
    yield "pip.conf", pip.get("extra-index-url", "")
    urls = [i.get("url", "") for file in uv for i in file.get("index", []) if not i.get("default")]
    tables = (table for file in uv for table in (file, file.get("pip", {})))
    urls += [url for table in tables for url in table.get("extra-index-url", [])]
    yield "uv.toml", " ".join(urls)
