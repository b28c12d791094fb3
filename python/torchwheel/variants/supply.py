"""Which builds of torch are published for a processor other than x86_64, by the shipped facts."""

from collections.abc import Iterable

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchwheel.variants import facts
from torchwheel.variants.cuda import Cuda
from torchwheel.variants.names import TorchBuild
from torchwheel.variants.platforms import Platform


def why_unpublished(torch: TorchBuild, platform: Platform) -> str | None:
    """None if PyTorch's index may have it. Only that index can say for certain that it does."""
    known, accelerator = facts.table("cuda-on").get(platform.machine), torch.variant.accelerator
    if not known or not isinstance(accelerator, Cuda) or torch.release < _known_releases()[0]:
        return None
    if accelerator.version < Version(known["oldest"]):
        return f"PyTorch's CUDA builds for {platform.machine} begin with CUDA {known['oldest']}"
    return None


def is_cpu_on_pypi(release: Version, platform: Platform) -> bool:
    """Whether `pip install torch==RELEASE` gives a CPU build there, unlike on x86_64."""
    known = facts.table("cuda-on").get(platform.machine)
    return known is not None and Version(release.base_version) < Version(known["on-pypi-from"])


def newest_admitted(limits: SpecifierSet, also: Iterable[Version] = ()) -> Version | None:
    """The release that an installer would take."""
    return max(limits.filter([*_known_releases(), *also]), default=None)


def _known_releases() -> list[Version]:
    return sorted(map(Version, facts.table("pypi-variant")))
