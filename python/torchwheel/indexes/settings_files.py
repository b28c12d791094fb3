"""Read pip's and uv's own settings, where companies name their mirror and how to trust it."""

import configparser
import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from torchwheel.system import read_toml, storage

TRUE = {"1", "true", "yes", "on"}

_Pip = Mapping[str, str]
_Uv = Sequence[Mapping[str, Any]]


def of_pip() -> _Pip:
    """A later file wins."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    files: list[str | Path] = [*_pip_files(), chosen]
    parser = configparser.RawConfigParser()
    with contextlib.suppress(configparser.Error, UnicodeDecodeError):  # pip itself will complain
        parser.read([] if chosen == os.devnull else files, encoding="utf-8")
    sections = [parser[name] for name in ("global", "install") if parser.has_section(name)]
    return {key.replace("_", "-"): value for section in sections for key, value in section.items()}


def of_uv() -> Iterator[dict[str, Any]]:
    """The user's uv.toml, then the system's."""
    for folder in () if os.environ.get("UV_NO_CONFIG") else _uv_folders():
        with contextlib.suppress(ValueError):  # absent, or uv itself will complain
            yield read_toml(folder / "uv/uv.toml")


def _pip_files() -> list[Path]:
    """The system's, then the user's in its old place and its new one."""
    own, *shared = _config_folders()
    if sys.platform == "win32":
        return [folder / "pip/pip.ini" for folder in (*shared, storage.with_home("~"), own)]
    system = [*(folder / "pip/pip.conf" for folder in shared), Path("/etc/pip.conf")]
    if sys.platform == "darwin":
        system = [Path("/Library/Application Support/pip/pip.conf")]
        support = storage.with_home("~/Library/Application Support/pip")
        if support.is_dir():
            own = support.parent
    return [*system, storage.with_home("~/.pip/pip.conf"), own / "pip/pip.conf"]


def _uv_folders() -> list[Path]:
    return _config_folders() + ([] if sys.platform == "win32" else [Path("/etc")])


def _config_folders() -> list[Path]:
    """The user's, then those of all users."""
    if sys.platform == "win32":
        own = storage.with_home(os.environ.get("APPDATA") or "~/AppData/Roaming")
        return [own, Path(os.environ.get("PROGRAMDATA") or "C:/ProgramData")]
    own = storage.with_home(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    return [own, *map(Path, (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"))]


def uv_mirrors(uv: _Uv) -> Iterator[str | None]:
    for settings in uv:
        yield from (i.get("url") for i in settings.get("index", []) if i.get("default"))
        yield settings.get("index-url") or settings.get("pip", {}).get("index-url")


def extra_indexes(pip: _Pip, uv: _Uv) -> Iterator[tuple[str, str]]:
    """Each setting that can name some, and their URLs with spaces between."""
    for name in ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX"):
        yield name, os.environ.get(name, "")
    yield "pip.conf", pip.get("extra-index-url", "")
    urls = [i.get("url", "") for file in uv for i in file.get("index", []) if not i.get("default")]
    tables = (table for file in uv for table in (file, file.get("pip", {})))
    urls += [url for table in tables for url in table.get("extra-index-url", [])]
    yield "uv.toml", " ".join(urls)


def wants_system_certificates(uv: _Uv) -> bool:
    """`native-tls` is the setting's older name."""
    answers = [os.environ.get(name) or None for name in ("UV_SYSTEM_CERTS", "UV_NATIVE_TLS")]
    answers += [file.get(key) for file in uv for key in ("system-certs", "native-tls")]
    return str(next((it for it in answers if it is not None), "")).lower() in TRUE


def insecure_hosts(pip: _Pip, uv: _Uv) -> Iterator[str]:
    """Those whose certificate is not checked, each with or without a port."""
    yield from os.environ.get("UV_INSECURE_HOST", "").split()
    yield from (os.environ.get("PIP_TRUSTED_HOST") or pip.get("trusted-host", "")).split()
    yield from (host for file in uv for host in file.get("allow-insecure-host", []))
