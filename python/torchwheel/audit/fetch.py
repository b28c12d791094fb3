"""Download a torch and its GPU packages, one file at a time, and delete each once it is read."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from packaging.version import Version

from torchwheel.audit.torches import Library, Torch, read_package, runtime_requirements
from torchwheel.errors import UncheckedError, UsageError
from torchwheel.indexes.client import IndexClient, ListedWheel, by_release
from torchwheel.indexes.files import downloaded
from torchwheel.indexes.settings import IndexSettings, UnreachableError
from torchwheel.indexes.sources import UnavailableError, find_listed
from torchwheel.install import Uv
from torchwheel.system import Runner
from torchwheel.variants import REFERENCE, RUNNING_PYTHON, TorchBuild, facts
from torchwheel.wheel.identify import build_of_wheel

_T = TypeVar("_T")


class Fetcher:
    """Its methods raise UncheckedError for what cannot be had."""

    def __init__(self, settings: IndexSettings) -> None:
        self.client = IndexClient(settings)
        self._packages: dict[tuple[str, str], list[Library]] = {}

    def labelled(self, build: TorchBuild) -> Torch | None:
        """From a wheelhouse or the variant's index, or None if neither has it."""
        try:
            wheel = find_listed(build, REFERENCE, None, self.client).wheel
        except (UnavailableError, UnreachableError):
            return None
        return self._read(wheel, self.from_wheel) if wheel else None

    def default(self, release: Version) -> Torch:
        """The default index's build of a release, whichever variant that is."""
        return self._read(self._on_default_index("torch", release), self.from_wheel)

    def from_wheel(self, wheel: Path) -> Torch:
        libraries, requires = read_package(wheel, "torch")
        if not (build := build_of_wheel(wheel)):
            raise UsageError(f"{wheel.name} is not a wheel of torch: it has no torch/version.py")
        if wanted := [*map(str, runtime_requirements(requires))]:
            versions = Uv(Runner(), self.client.settings).resolve(wanted, RUNNING_PYTHON)
            if versions is None:
                raise UncheckedError("the default index lacks the GPU packages that it requires")
            for name in filter(facts.is_gpu_runtime, sorted(versions)):
                libraries += self._libraries_of(name, versions[name])
        return Torch(build, tuple(libraries))

    def _libraries_of(self, name: str, version: str) -> list[Library]:
        if (name, version) not in self._packages:
            wheel = self._on_default_index(name, Version(version))
            self._packages[name, version] = self._read(wheel, lambda p: read_package(p, name)[0])
        return self._packages[name, version]

    def _read(self, wheel: ListedWheel, read: Callable[[Path], _T]) -> _T:
        sys.stderr.write(f"reading {wheel.file}\n")
        with downloaded(wheel, self.client.settings) as path:
            return read(path)

    def _on_default_index(self, project: str, release: Version) -> ListedWheel:
        try:
            wheels = self.client.wheels(self.client.settings.default_page(project), project)
        except UnreachableError as error:
            raise UncheckedError(f"the default index did not list {project}: {error}") from None
        if wheel := by_release(wheels, None, REFERENCE, None).get(release):
            return wheel
        where = f"Linux on {REFERENCE.machine}"
        raise UncheckedError(f"the default index has no {project} {release} for {where}")
