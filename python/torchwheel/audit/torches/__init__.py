"""What an install of torch offers to link against, read from its wheels or from site-packages."""

import functools
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.errors import UsageError
from torchwheel.variants import (
    CPU,
    REFERENCE,
    RUNNING_PYTHON,
    Platform,
    Provider,
    TorchBuild,
    facts,
)
from torchwheel.variants.platforms import System
from torchwheel.wheel.archive import UnreadableError, open_archive
from torchwheel.wheel.elf import ELF_MAGIC, read_elf
from torchwheel.wheel.headers import is_named_for
from torchwheel.wheel.identify import build_in, platform_in
from torchwheel.wheel.image import DamagedError
from torchwheel.wheel.native import Native

# Auditwheel or delocate has repaired some releases, and put libgomp and others in their folder.
_FOLDERS = ("torch/lib", "torch.libs", "torch/.dylibs")
_BINDINGS = {
    System.LINUX: "libtorch_python.so",
    System.WINDOWS: "torch_python.dll",
    System.MACOS: "libtorch_python.dylib",
}


@dataclass(frozen=True)
class Library:
    """A library outside the audited wheel. `package` is its distribution, or "" for the system."""

    name: str
    soname: str
    package: str
    needed: tuple[str, ...]
    exports: Container[str]
    pybind11: str = ""  # the name of its internals
    reexported: Sequence[str] = ()

    @property
    def is_bindings(self) -> bool:
        return self.name in _BINDINGS.values()


@dataclass(frozen=True)
class Torch:
    """One build of torch, with the GPU libraries that its requirements install.

    `stands_in` marks PyPI's cpu build where it was taken for its release, and was not asked for
    by name. Users with a GPU have another, which differs from it by the GPU's libraries.
    """

    build: TorchBuild
    libraries: tuple[Library, ...]
    platform: Platform = REFERENCE
    stands_in: bool = False

    @functools.cached_property
    def by_name(self) -> Mapping[str, Library]:
        return {name: lib for lib in self.libraries for name in (lib.soname, lib.name) if name}

    @functools.cached_property
    def global_scope(self) -> list[Library]:
        """What `import torch` opens with RTLD_GLOBAL, which is visible without being linked."""
        if self.platform.system is System.MACOS:  # which opens every module so
            return self.loaded_by([_BINDINGS[System.MACOS]])
        return self.loaded_by(["libtorch_global_deps.so"])

    @property
    def pybind11(self) -> str:
        """Empty if it is not known."""
        bindings = self.by_name.get(_BINDINGS[self.platform.system])
        return bindings.pybind11 if bindings else ""

    def for_its_release(self) -> "Torch":
        """As what a bare release, such as `2.10.0`, stands for."""
        has_rivals = self.build.variant == CPU and self.platform.system is not System.MACOS
        return replace(self, stands_in=has_rivals)

    def loaded_by(self, names: Iterable[str]) -> list[Library]:
        loaded, pending = {}, [*names]
        while pending:
            library = self.by_name.get(name := pending.pop())
            if not library and name.startswith("@"):  # torch's own RPATHs lead to its files
                library = self.by_name.get(name.rpartition("/")[2])
            if library and library.name not in loaded:
                loaded[library.name] = library
                pending += library.needed
        return [*loaded.values()]

    def with_reexported(self, library: Library) -> list[Library]:
        found = [library]
        for each in found:
            others = filter(None, map(self.by_name.get, each.reexported))
            found += [other for other in others if not any(other is it for it in found)]
        return found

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


def read_package(wheel: Path, package: str, platform: Platform) -> tuple[list[Library], list[str]]:
    """The libraries and the requirements in a wheel of torch or of a package that it requires."""
    with open_archive(wheel) as archive:
        entries = [
            it
            for it in archive.entries
            if _is_linkable(package, PurePosixPath(it.filename), platform)
        ]
        members = archive.read_for(platform, entries, with_gpu_code=False)
        requires = archive.metadata().get("requires_dist", [])
    natives = ((PurePosixPath(it.name).name, it.native) for it in members if it.native)
    return [library_of(name, package, native) for name, native in natives], requires


def read_installed(site_packages: Path) -> Torch:
    """Quick enough to need no cache, which could go stale."""
    if not (build := build_in(site_packages)):
        raise UsageError(f"there is no torch in {site_packages}")
    platform = platform_in(site_packages)
    files = [("torch", path) for it in _FOLDERS for path in sorted(site_packages.glob(f"{it}/*"))]
    files += _installed_runtime_files(site_packages, platform)
    packages = {
        path: package
        for package, path in files
        if _is_linkable(
            package, PurePosixPath(path.relative_to(site_packages).as_posix()), platform
        )
    }
    return Torch(build, tuple(read_libraries(packages, platform)), platform)


def read_libraries(packages: Mapping[Path, str], platform: Platform) -> Iterator[Library]:
    """Passes over what only has a library's name, such as a linker script."""
    natives: Iterator[Native | None] = map(_read_elf, packages)
    if platform.system is not System.LINUX:
        from torchwheel.wheel.with_lief import read_all

        natives = iter(read_all([*packages], platform))
    for path, package in packages.items():
        try:
            if native := next(natives):
                yield library_of(path.name, package, native)
        except DamagedError as error:
            raise UnreadableError(f"{path} is damaged: {error}", fix="install it again") from None


def _read_elf(path: Path) -> Native | None:
    with path.open("rb") as file:
        is_elf = file.read(len(ELF_MAGIC)) == ELF_MAGIC
        return read_elf(file, with_gpu_code=False) if is_elf else None


def library_of(name: str, package: str, native: Native) -> Library:
    exports = native.exports
    if name.startswith("libcusparseLt"):
        # Its interface is C. The 90,000 C++ names that it leaks would double the tables.
        exports = frozenset(symbol for symbol in exports if not symbol.startswith("_Z"))
    if native.system is System.WINDOWS:
        name = name.lower()
        if Provider.TORCH.provides(name):  # every build numbers its exports anew
            exports = frozenset(symbol for symbol in exports if not symbol.startswith("#"))
    internals = native.pybind11.internals if native.pybind11 else ""
    return Library(
        name, native.soname, package, native.needed, exports, internals, native.reexported
    )


def _is_linkable(package: str, path: PurePosixPath, platform: Platform) -> bool:
    in_place = package != "torch" or str(path.parent) in _FOLDERS
    has_prefix = path.name.startswith("lib") or platform.system is System.WINDOWS
    return in_place and has_prefix and is_named_for(platform.system, path.name)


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
