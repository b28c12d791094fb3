"""What an install of torch offers to link against, read from its wheels or from site-packages."""

import functools
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.errors import UsageError
from torchwheel.variants import REFERENCE, RUNNING_PYTHON, Platform, TorchBuild, facts
from torchwheel.wheel.archive import UnreadableError, open_archive
from torchwheel.wheel.built import is_library_name
from torchwheel.wheel.elf import ELF_MAGIC, Elf, read_elf
from torchwheel.wheel.identify import build_in, platform_in
from torchwheel.wheel.image import DamagedError

# Some releases for aarch64 were repaired by auditwheel, which put libgomp and others in the second.
_FOLDERS = ("torch/lib", "torch.libs")


@dataclass(frozen=True)
class Library:
    """A library outside the audited wheel. `package` is its distribution, or "" for the system."""

    name: str
    soname: str
    package: str
    needed: tuple[str, ...]
    exports: Container[str]
    pybind11: str = ""  # the name of its internals


@dataclass(frozen=True)
class Torch:
    """One build of torch, with the GPU libraries that its requirements install."""

    build: TorchBuild
    libraries: tuple[Library, ...]
    platform: Platform = REFERENCE

    @functools.cached_property
    def by_name(self) -> Mapping[str, Library]:
        return {name: lib for lib in self.libraries for name in (lib.soname, lib.name) if name}

    @functools.cached_property
    def global_scope(self) -> list[Library]:
        """What `import torch` opens with RTLD_GLOBAL, which is visible without being linked."""
        return self.loaded_by(["libtorch_global_deps.so"])

    @property
    def pybind11(self) -> str:
        """Empty if it is not known."""
        bindings = self.by_name.get("libtorch_python.so")
        return bindings.pybind11 if bindings else ""

    def loaded_by(self, names: Iterable[str]) -> list[Library]:
        loaded, pending = {}, [*names]
        while pending:
            library = self.by_name.get(pending.pop())
            if library and library.name not in loaded:
                loaded[library.name] = library
                pending += library.needed
        return [*loaded.values()]

    def exporters(self, symbol: str) -> list[str]:
        return [library.name for library in self.libraries if symbol in library.exports]


def runtime_requirements(
    requires: Iterable[str], platform: Platform, extras: Iterable[str] = ()
) -> list[Requirement]:
    """Those of a package's requirements that bring a GPU's libraries, without their markers."""
    wanted = []
    for requirement in map(Requirement, requires):
        holds = any(platform.needs(requirement, RUNNING_PYTHON, extra) for extra in ("", *extras))
        if holds and facts.is_gpu_runtime(canonicalize_name(requirement.name)):
            requirement.marker = None
            wanted.append(requirement)
    return wanted


def read_package(wheel: Path, package: str) -> tuple[list[Library], list[str]]:
    """The libraries and the requirements in a wheel of torch or of a package that it requires."""
    with open_archive(wheel) as archive:
        entries = [e for e in archive.entries if _is_linkable(package, PurePosixPath(e.filename))]
        members = archive.read(entries, with_gpu_code=False)
        requires = archive.metadata().get("requires_dist", [])
    libraries = [library_of(PurePosixPath(m.name).name, package, m.elf) for m in members if m.elf]
    return libraries, requires


def read_installed(site_packages: Path) -> Torch:
    """Quick enough to need no cache, which could go stale."""
    if not (build := build_in(site_packages)):
        raise UsageError(f"there is no torch in {site_packages}")
    platform = platform_in(site_packages)
    files = [("torch", path) for it in _FOLDERS for path in sorted(site_packages.glob(f"{it}/*"))]
    files += _installed_runtime_files(site_packages, platform)
    libraries = (
        read_library(path, package)
        for package, path in files
        if _is_linkable(package, PurePosixPath(path.relative_to(site_packages)))
    )
    return Torch(build, tuple(filter(None, libraries)), platform)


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
    internals = elf.pybind11.internals if elf.pybind11 else ""
    return Library(name, elf.soname, package, elf.needed, exports, internals)


def _is_linkable(package: str, path: PurePosixPath) -> bool:
    in_place = package != "torch" or str(path.parent) in _FOLDERS
    return in_place and path.name.startswith("lib") and is_library_name(path.name)


def _installed_runtime_files(site_packages: Path, platform: Platform) -> Iterator[tuple[str, Path]]:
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
            pending += runtime_requirements(found.requires or (), platform, requirement.extras)
            if name != "torch":
                yield from ((name, site_packages / file) for file in found.files or ())
