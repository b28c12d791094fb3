"""From what `--torch` names to that build's exports: shipped, cached, installed or fetched."""

import contextlib
import lzma
import sys
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from torchwheel.audit.torches import Torch, read_installed, table
from torchwheel.audit.torches.selection import Unknown, version_in
from torchwheel.errors import TorchwheelError, UncheckedError, UsageError
from torchwheel.system import storage
from torchwheel.variants import REFERENCE, Platform, TorchBuild, Variant
from torchwheel.wheel.archive import UnreadableError, open_archive
from torchwheel.wheel.identify import build_in, platform_in, platform_of_wheel

if TYPE_CHECKING:  # slow to import, and `known` does without
    from torchwheel.audit.torches.fetch import Fetcher
    from torchwheel.indexes.settings import IndexSettings


@dataclass
class Finder:
    """Looks each thing up once. A name means another build on each platform, and a path one."""

    settings: "IndexSettings"
    _fetchers: dict[str, "Fetcher"] = field(default_factory=dict)
    _found: dict[tuple[str, str], Torch | Unknown] = field(default_factory=dict)

    def named(self, version: Version, platform: Platform) -> Torch | Unknown:
        key = str(version), platform.name
        if key not in self._found:
            self._found[key] = known(str(version), platform) or self._new(version, platform)
        return self._found[key]

    def at(self, path: Path) -> Torch | Unknown:
        """Raises UsageError if no torch is there."""
        if not path.is_dir() and not path.is_file():
            raise UsageError(
                f"--torch {path} is neither a build of torch nor a path",
                fix="write a release and variant, such as 2.9.1+cu128, or the path of a torch "
                "wheel or of a venv",
            )
        try:
            return _in_folder(path) if path.is_dir() else self._in_wheel(path)
        except UnreadableError as error:
            raise UsageError(f"--torch {path}: {error.problem}", fix=error.fix) from None
        except UncheckedError as error:
            return Unknown(path.name, error.problem)

    def _new(self, version: Version, platform: Platform) -> Torch | Unknown:
        try:
            torch = _installed(version, platform) or _fetch(version, self._fetcher(platform))
        except TorchwheelError as error:
            return Unknown(str(version), error.problem)
        _save(str(version), torch)
        return torch if version.local else torch.for_its_release()

    def _in_wheel(self, wheel: Path) -> Torch:
        name, platform = _fingerprint(wheel), platform_of_wheel(wheel)
        if not (torch := _load(name, platform)):
            _save(name, torch := self._fetcher(platform).from_wheel(wheel))
        return torch

    def _fetcher(self, platform: Platform) -> "Fetcher":
        from torchwheel.audit.torches.fetch import Fetcher

        return self._fetchers.setdefault(platform.name, Fetcher(self.settings, platform))


def _fetch(version: Version, fetcher: "Fetcher") -> Torch:
    release, platform = Version(version.public), fetcher.platform
    if not version.local:
        return fetcher.default(release)
    build = TorchBuild(release, Variant(version.local))
    if not (torch := fetcher.labelled(build)):
        torch = known(version.public, platform)
        # PyPI's builds for x86_64 are of one family, and it would take gigabytes to learn that.
        families = {it.variant.accelerator.family for it in table.shipped(platform).pypi}
        if not torch and build.variant.accelerator.family in families:
            _save(version.public, torch := fetcher.default(release))
    if not torch or torch.build != build:
        instead = f", only {torch.build}" if torch else ""
        raise UncheckedError(
            f"it is in no wheelhouse, and on no index that can be reached{instead}"
        )
    return replace(torch, stands_in=False)


def _in_folder(path: Path) -> Torch:
    in_venv = [*sorted(path.glob("lib/python*/site-packages")), path / "Lib" / "site-packages"]
    return read_installed(next(filter(build_in, [path, path.parent, *in_venv]), path))


def known(name: str, platform: Platform = REFERENCE) -> Torch | None:
    """A shipped or cached build. A name without a variant stands for PyPI's."""
    if not (version := version_in(name)):
        return None
    if torch := table.shipped(platform).named(str(version)):
        return torch
    torch = _load(str(version), platform)
    return torch.for_its_release() if torch and not version.local else torch


def known_variants(release: Version, platform: Platform) -> list[Torch]:
    """Those that are shipped or cached. Reading any other's exports takes its whole wheel."""
    files = sorted(_cached("", platform).parent.glob(f"{release}[.+]*zip"))
    cached = filter(None, (known(file.stem, platform) for file in files))
    builds = {it.build: it for it in (*cached, *table.shipped(platform).torches.values())}
    return [builds[build] for build in sorted(builds) if build.release == release]


def _installed(version: Version, platform: Platform) -> Torch | None:
    """The torch beside torchwheel, if it is that very build."""
    folders = (Path(entry) for entry in sys.path if entry.endswith("-packages"))
    for folder in (it for it in folders if str(build_in(it)) == str(version)):
        with contextlib.suppress(UncheckedError):
            if platform_in(folder).name == platform.name:
                return read_installed(folder)
    return None


def _fingerprint(wheel: Path) -> str:
    """By its contents: a torch that someone built must not pass for the release of that name."""
    with open_archive(wheel) as archive:
        return storage.digest([(entry.filename, entry.CRC) for entry in archive.entries])


def _cached(name: str, platform: Platform) -> Path:
    """Those for x86_64 stay where the releases that knew no other platform put them."""
    folder = "" if platform.name == REFERENCE.name else platform.name
    return storage.cache_folder() / "exports" / f"v{table.FORMAT}" / folder / f"{name}.zip"


def _load(name: str, platform: Platform) -> Torch | None:
    """None also for a damaged file, so that it is written anew."""
    try:
        with zipfile.ZipFile(_cached(name, platform)) as archive:
            is_whole = archive.testzip() is None
        (torch,) = table.Table(_cached(name, platform).read_bytes(), platform).torches.values()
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
    with contextlib.suppress(OSError), storage.replacing(_cached(name, torch.platform)) as partial:
        partial.write_bytes(table.pack([torch]))
