"""What an install of torch offers to link against, read from its wheels or from site-packages."""

import email.parser
import functools
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.errors import UsageError
from torchwheel.variants.names import TorchBuild
from torchwheel.wheel.archive import UnreadableError, open_archive
from torchwheel.wheel.distribution import ELF_MAGIC, is_library_name
from torchwheel.wheel.elf import Elf, read_elf
from torchwheel.wheel.identify import build_in
from torchwheel.wheel.image import DamagedError

LINUX = {
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
    "platform_release": "0",
    "platform_version": "",
    "implementation_name": "cpython",
    "platform_python_implementation": "CPython",
}


@dataclass(frozen=True)
class Library:
    """A library outside the audited wheel. `package` is its distribution, or "" for the system."""

    name: str
    soname: str
    package: str
    needed: tuple[str, ...]
    exports: Container[str]


@dataclass(frozen=True)
class Torch:
    """One build of torch, with the CUDA libraries that its requirements install."""

    build: TorchBuild
    libraries: tuple[Library, ...]

    @functools.cached_property
    def by_name(self) -> Mapping[str, Library]:
        return {name: lib for lib in self.libraries for name in (lib.soname, lib.name) if name}

    def exporters(self, symbol: str) -> list[str]:
        return [library.name for library in self.libraries if symbol in library.exports]


def is_cuda_package(name: str) -> bool:
    return re.fullmatch(r"nvidia-.+|cuda-toolkit", canonicalize_name(name)) is not None


def cuda_requirements(requires: Iterable[str], extras: Iterable[str] = ()) -> list[Requirement]:
    """Those of a package's requirements that bring CUDA libraries on Linux."""
    wanted = []
    for requirement in map(Requirement, requires):
        marker, requirement.marker = requirement.marker, None
        holds = not marker or any(marker.evaluate(LINUX | {"extra": e}) for e in ("", *extras))
        if holds and is_cuda_package(requirement.name):
            wanted.append(requirement)
    return wanted


def read_package(wheel: Path, package: str) -> tuple[list[Library], list[str]]:
    """The libraries and the requirements in a wheel of torch or of a CUDA package."""
    with open_archive(wheel) as archive:
        entries = [e for e in archive.entries if _is_linkable(package, PurePosixPath(e.filename))]
        members = archive.read(entries, with_gpu_code=False)
        names = (entry.filename for entry in archive.entries)
        name = next((n for n in names if re.fullmatch(r"[^/]+\.dist-info/METADATA", n)), "")
        metadata = email.parser.HeaderParser().parsestr(archive.text(name) or "")
    libraries = [library_of(PurePosixPath(m.name).name, package, m.elf) for m in members if m.elf]
    return libraries, metadata.get_all("Requires-Dist", [])


def read_installed(site_packages: Path) -> Torch:
    """Quick enough to need no cache, which could go stale."""
    if not (build := build_in(site_packages)):
        raise UsageError(f"there is no torch in {site_packages}")
    files = [("torch", path) for path in sorted(site_packages.glob("torch/lib/*"))]
    files += _installed_cuda_files(site_packages)
    libraries = (
        read_library(path, package)
        for package, path in files
        if _is_linkable(package, PurePosixPath(path.relative_to(site_packages)))
    )
    return Torch(build, tuple(filter(None, libraries)))


def read_library(path: Path, package: str) -> Library | None:
    """None for what only has a library's name, such as a linker script."""
    with path.open("rb") as file:
        if file.read(len(ELF_MAGIC)) != ELF_MAGIC:
            return None
        try:
            return library_of(path.name, package, read_elf(file, with_gpu_code=False))
        except DamagedError as error:
            raise UnreadableError(f"{path} is damaged: {error}", fix="install it again") from None


def library_of(name: str, package: str, elf: Elf) -> Library:
    exports = elf.exports
    if name.startswith("libcusparseLt"):
        # Its interface is C. The 90,000 C++ names that it leaks would double the tables.
        exports = frozenset(symbol for symbol in exports if not symbol.startswith("_Z"))
    return Library(name, elf.soname, package, elf.needed, exports)


def _is_linkable(package: str, path: PurePosixPath) -> bool:
    in_place = package != "torch" or str(path.parent) == "torch/lib"
    return in_place and path.name.startswith("lib") and is_library_name(path.name)


def _installed_cuda_files(site_packages: Path) -> Iterator[tuple[str, Path]]:
    """Only what torch requires: the user will not have what else lies in a build's venv."""
    from importlib import metadata

    pending, seen = [Requirement("torch")], set()
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        if (key := (name, frozenset(requirement.extras))) in seen:
            continue
        seen.add(key)
        for found in metadata.distributions(name=name, path=[str(site_packages)]):
            pending += cuda_requirements(found.requires or (), requirement.extras)
            if name != "torch":
                yield from ((name, site_packages / file) for file in found.files or ())
