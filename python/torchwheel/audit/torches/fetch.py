"""Download a torch and its GPU packages, one file at a time, and delete each once it is read."""

from pathlib import Path

from packaging.version import Version

from torchwheel.audit.torches import Library, Torch, read_package, runtime_requirements
from torchwheel.errors import UncheckedError, UsageError
from torchwheel.indexes.client import IndexClient, ListedWheel, by_release
from torchwheel.indexes.files import downloaded
from torchwheel.indexes.settings import IndexSettings, OutageError, UnreachableError
from torchwheel.indexes.sources import UnavailableError, find_listed
from torchwheel.install import Uv
from torchwheel.system import Runner
from torchwheel.variants import RUNNING_PYTHON, Platform, TorchBuild, facts
from torchwheel.wheel.identify import build_of_wheel


class Fetcher:
    """For one platform. Its methods raise UncheckedError for what cannot be had."""

    def __init__(self, settings: IndexSettings, platform: Platform) -> None:
        self.client, self.platform = IndexClient(settings), platform
        self._packages: dict[str, list[Library]] = {}

    def labelled(self, build: TorchBuild) -> Torch | None:
        """From a wheelhouse or the variant's index, or None if neither has it."""
        try:
            wheel = find_listed(build, self.platform, None, self.client).wheel
        except OutageError:
            raise
        except (UnavailableError, UnreachableError):
            return None
        # Only its contents tell an unlabelled wheel's variant, and they are gigabytes away.
        return self._torch(wheel) if wheel and (wheel.version.local or wheel.path) else None

    def default(self, release: Version) -> Torch:
        """The default index's build of a release, whichever variant that is."""
        return self._torch(self._on_default_index("torch", release))

    def from_wheel(self, wheel: Path) -> Torch:
        return self._with_packages(*_read_torch(wheel, self.platform))

    def _torch(self, wheel: ListedWheel) -> Torch:
        with downloaded(wheel, self.client.settings) as path:
            own = _read_torch(path, self.platform)
        return self._with_packages(*own)

    def _with_packages(self, build: TorchBuild, own: list[Library], requires: list[str]) -> Torch:
        wanted = [*map(str, runtime_requirements(requires, self.platform))]
        uv = Uv(Runner(), self.client.settings)
        versions = uv.resolve(wanted, RUNNING_PYTHON, self.platform) if wanted else {}
        if versions is None:
            raise UncheckedError("the default index lacks the GPU packages that it requires")
        for name in filter(facts.is_gpu_runtime, sorted(versions)):
            wheel = self._on_default_index(name, Version(versions[name]))
            if wheel.file not in self._packages:
                with downloaded(wheel, self.client.settings) as path:
                    self._packages[wheel.file] = read_package(path, name, self.platform)[0]
            own += self._packages[wheel.file]
        return Torch(build, tuple(own), self.platform)

    def _on_default_index(self, project: str, release: Version) -> ListedWheel:
        try:
            wheels = self.client.wheels(self.client.settings.default_page(project), project)
        except UnreachableError as error:
            raise UncheckedError(f"the default index did not list {project}: {error}") from None
        if wheel := by_release(wheels, None, self.platform, None).get(release):
            return wheel
        where = self.platform.in_words
        raise UncheckedError(f"the default index has no {project} {release} for {where}")


def _read_torch(wheel: Path, platform: Platform) -> tuple[TorchBuild, list[Library], list[str]]:
    libraries, requires = read_package(wheel, "torch", platform)
    if not (build := build_of_wheel(wheel)):
        raise UsageError(f"{wheel.name} is not a wheel of torch: it has no torch/version.py")
    return build, libraries, requires
