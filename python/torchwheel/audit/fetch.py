"""Download a torch and its GPU packages, one file at a time, and delete each once it is read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from torchwheel.audit.torches import Library, Torch, read_package, runtime_requirements
from torchwheel.errors import UncheckedError, UsageError
from torchwheel.indexes.client import IndexClient, ListedWheel, by_release
from torchwheel.indexes.files import downloaded
from torchwheel.indexes.settings import UnreachableError
from torchwheel.indexes.sources import UnavailableError, find_listed
from torchwheel.install.uv import Uv
from torchwheel.system.process import Runner
from torchwheel.variants import facts
from torchwheel.variants.names import TorchBuild
from torchwheel.variants.platforms import REFERENCE, RUNNING_PYTHON
from torchwheel.wheel.identify import build_of_wheel


@dataclass(frozen=True)
class Fetcher:
    """Its methods raise UncheckedError for what cannot be had."""

    client: IndexClient
    say: Callable[[str], None]
    _packages: dict[tuple[str, str], list[Library]] = field(default_factory=dict)

    def labelled(self, build: TorchBuild) -> Torch | None:
        """From a wheelhouse or the variant's index, or None if neither has it."""
        try:
            wheel = find_listed(build, REFERENCE, None, self.client).wheel
        except (UnavailableError, UnreachableError):
            return None
        return self._torch(wheel) if wheel else None

    def default(self, release: Version) -> Torch:
        """The default index's build of a release, whichever variant that is."""
        return self._torch(self._on_default_index("torch", release))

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

    def _torch(self, wheel: ListedWheel) -> Torch:
        self.say(f"reading {wheel.file}")
        with downloaded(wheel, self.client.settings) as path:
            return self.from_wheel(path)

    def _libraries_of(self, name: str, version: str) -> list[Library]:
        if (name, version) not in self._packages:
            wheel = self._on_default_index(name, Version(version))
            self.say(f"reading {wheel.file}")
            with downloaded(wheel, self.client.settings) as path:
                self._packages[name, version] = read_package(path, name)[0]
        return self._packages[name, version]

    def _on_default_index(self, project: str, release: Version) -> ListedWheel:
        try:
            wheels = self.client.wheels(self.client.settings.default_page(project), project)
        except UnreachableError as error:
            raise UncheckedError(f"the default index did not list {project}: {error}") from None
        if wheel := by_release(wheels, None, REFERENCE, None).get(release):
            return wheel
        where = f"Linux on {REFERENCE.machine}"
        raise UncheckedError(f"the default index has no {project} {release} for {where}")
