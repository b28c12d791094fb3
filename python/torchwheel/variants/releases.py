"""The releases of torch that are known to exist, and the variant that PyPI has of each."""

from collections.abc import Collection

from packaging.version import Version

from torchwheel.variants import facts
from torchwheel.variants.names import CPU, Variant
from torchwheel.variants.platforms import Platform
from torchwheel.variants.supply import is_cpu_on_pypi


def variant_on_pypi(release: Version, platform: Platform) -> Variant:
    """A release that is newer than the facts is taken to be like the newest that they have."""
    if is_cpu_on_pypi(release, platform):
        return CPU
    by_minor = {_minor(Version(it)): name for it, name in facts.table("pypi-variant").items()}
    return Variant(facts.from_version_on(by_minor, Version(release.base_version)))


def requirement_for(releases: Collection[Version]) -> str:
    """It admits those, in any variant, and no other release that is known."""
    oldest, newest = min(releases), max(releases)
    if oldest == newest:
        return f"torch=={oldest}"
    minors = {_minor(release) for release in releases}
    between = (it for it in _known(releases) if oldest < it < newest and it not in releases)
    # A whole minor goes by a pattern, which also keeps out the patch releases that are to come.
    gaps = dict.fromkeys(str(it) if _minor(it) in minors else f"{_minor(it)}.*" for it in between)
    return ",".join([f"torch>={oldest}", f"<={newest}", *(f"!={gap}" for gap in gaps)])


def _known(also: Collection[Version]) -> list[Version]:
    """Torch skips no number, so one release shows that all the lower ones exist."""
    seen = [*map(Version, facts.table("pypi-variant")), *also]
    patches = {(it.major, it.minor, patch) for it in seen for patch in range(it.micro + 1)}
    patches |= {(it.major, minor, 0) for it in seen for minor in range(it.minor)}
    return [Version(".".join(map(str, numbers))) for numbers in sorted(patches)]


def _minor(release: Version) -> str:
    return f"{release.major}.{release.minor}"
