"""From what `--torch` names to that build's exports: shipped, cached, installed or fetched."""

import contextlib
import lzma
import re
import sys
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import InvalidVersion, Version

from torchwheel.audit import table
from torchwheel.audit.selection import Unknown
from torchwheel.audit.torches import Torch, read_installed
from torchwheel.errors import TorchwheelError, UncheckedError, UsageError
from torchwheel.system import storage
from torchwheel.variants import TorchBuild, Variant
from torchwheel.wheel.archive import UnreadableError, open_archive
from torchwheel.wheel.identify import build_in

if TYPE_CHECKING:  # slow to import, and `known` does without
    from torchwheel.audit.fetch import Fetcher


def find(text: str, fetcher: "Fetcher") -> Torch | Unknown:
    """Raises UsageError if the text is neither a build's name nor the path of one."""
    if "/" in text or text.endswith(".whl") or not (version := _version(text)):
        return _at(Path(text), fetcher)
    if torch := known(str(version)):
        return torch
    try:
        torch = _installed(version) or _fetch(version, fetcher)
    except TorchwheelError as error:
        return Unknown(str(version), error.problem)
    _save(str(version), torch)
    return torch


def _fetch(version: Version, fetcher: "Fetcher") -> Torch:
    release = Version(version.public)
    if not version.local:
        return fetcher.default(release)
    build = TorchBuild(release, Variant(version.local))
    if not (torch := fetcher.labelled(build)):
        torch = known(version.public)
        # PyPI's builds are of one family, and it would take gigabytes to learn that.
        if not torch and build.variant.accelerator.is_on_pypi:
            _save(version.public, torch := fetcher.default(release))
    if not torch or torch.build != build:
        instead = f", only {torch.build}" if torch else ""
        raise UncheckedError(f"no wheelhouse or index that can be reached has it{instead}")
    return torch


def _at(path: Path, fetcher: "Fetcher") -> Torch | Unknown:
    if path.is_dir():
        of_a_venv = [*sorted(path.glob("lib/python*/site-packages")), path / "Lib/site-packages"]
        places = [path, path.parent, *of_a_venv]
        return read_installed(next(filter(build_in, places), path))
    if not path.is_file():
        raise UsageError(
            f"--torch {path} is neither a build of torch nor a path",
            fix="write a release and variant, such as 2.9.1+cu128, or the path of a torch "
            "wheel or of a venv",
        )
    try:
        name = _fingerprint(path)
        if not (torch := _load(name)):
            _save(name, torch := fetcher.from_wheel(path))
    except UnreadableError as error:
        raise UsageError(f"--torch {path}: {error.problem}", fix=error.fix) from None
    except UncheckedError as error:
        return Unknown(path.name, error.problem)
    return torch


def known(name: str) -> Torch | None:
    """A shipped or cached build. A name without a variant stands for PyPI's."""
    version = _version(name)
    return (table.shipped().named(str(version)) or _load(str(version))) if version else None


def _version(text: str) -> Version | None:
    """None unless it is an exact release."""
    with contextlib.suppress(InvalidVersion):
        return Version(text) if re.match(r"\d+\.\d+\.\d+", text) else None
    return None


def _installed(version: Version) -> Torch | None:
    """The torch beside torchwheel, if it is that very build."""
    folders = (Path(entry) for entry in sys.path if entry.endswith("-packages"))
    folder = next((it for it in folders if str(build_in(it)) == str(version)), None)
    return read_installed(folder) if folder else None


def _fingerprint(wheel: Path) -> str:
    """By its contents: a torch that someone built must not pass for the release of that name."""
    with open_archive(wheel) as archive:
        return storage.digest([(entry.filename, entry.CRC) for entry in archive.entries])


def _cached(name: str) -> Path:
    return storage.cache_folder() / "exports" / f"v{table.FORMAT}" / f"{name}.zip"


def _load(name: str) -> Torch | None:
    """None also for a damaged file, so that it is written anew."""
    try:
        with zipfile.ZipFile(_cached(name)) as archive:
            is_whole = archive.testzip() is None
        (torch,) = table.Table(_cached(name).read_bytes()).torches.values()
    except (
        OSError,
        EOFError,
        KeyError,
        ValueError,
        zipfile.BadZipFile,
        lzma.LZMAError,
        zlib.error,
    ):
        return None
    return torch if is_whole else None


def _save(name: str, torch: Torch) -> None:
    """A cache that cannot be written only costs time."""
    with contextlib.suppress(OSError), storage.replacing(_cached(name)) as partial:
        partial.write_bytes(table.pack([torch]))
