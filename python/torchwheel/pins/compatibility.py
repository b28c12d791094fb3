"""What is known offline of which companion goes with which torch."""

import functools

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.pins.reading.spellings import Form, Pin
from torchwheel.plan import Target
from torchwheel.variants import facts


@functools.cache
def bounds(package: str) -> dict[Version, SpecifierSet]:
    """By release: what a companion requires of torch, or what torch requires of triton."""
    rows = facts.table("requires").get(package, {})
    return {Version(release): SpecifierSet(text) for release, text in rows.items()}


def objection(pin: Pin, torch: Version) -> str | None:
    """Why a companion's pin cannot be installed with that torch, if that is known."""
    if pin.package == "triton":
        bound = bounds("torch").get(torch)
        if bound is None or overlaps(pin, bound):
            return None
        return f"torch {torch} requires triton{bound}"
    known = {
        release: bound for release, bound in bounds(pin.package).items() if pin.admits(release)
    }
    if not known or any(bound.contains(torch, prereleases=True) for bound in known.values()):
        return None
    return f"{pin.package} {max(known)} requires torch{known[max(known)]}"


def is_known(pin: Pin, torch: Version) -> bool:
    if pin.package == "triton":
        return torch in bounds("torch")
    return any(map(pin.admits, bounds(pin.package)))


def is_overridden(pin: Pin, targets: list[Target]) -> bool:
    """Whether a pin repeats what `overrides` force, which outranks what torch asks for."""
    overrides = (Requirement(text) for target in targets for text in target.overrides)
    forced = (r.specifier for r in overrides if canonicalize_name(r.name) == pin.package)
    return any(overlaps(pin, bound) for bound in forced)


def overlaps(pin: Pin, bound: SpecifierSet) -> bool:
    """Whether an exact or a series pin can meet a bound that names the releases it wants."""
    if bound.contains(pin.release, prereleases=True):
        return True
    named = (Version(clause.version.removesuffix(".*")) for clause in bound)
    return pin.form is Form.SERIES and any(pin.admits(v) and v in bound for v in named)
