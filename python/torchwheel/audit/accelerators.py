"""Which torch can judge a library for ROCm or XPU: only one of its own accelerator.

No such torch is on PyPI or in the shipped tables. That such a library fails on a CUDA torch says
nothing against it, and that it would link there would say nothing for it.
"""

from collections.abc import Iterable, Iterator, Sequence

from packaging.version import Version

from torchwheel.audit.claims import Claims
from torchwheel.audit.python.package import Package, module_of
from torchwheel.audit.subject import AuditedWheel
from torchwheel.audit.torches import Torch
from torchwheel.audit.torches.selection import Unknown
from torchwheel.variants import Accelerator, Cuda, Provider, Variant
from torchwheel.variants.names import ACCELERATORS
from torchwheel.wheel.alternatives import purpose_of
from torchwheel.wheel.contents import Binary, Contents
from torchwheel.wording import counted


def build_meant(version: Version, variant: Variant | None) -> Version:
    """To a wheel for such an accelerator, a bare release stands for its own variant's build."""
    is_apart = variant and variant.accelerator.is_apart
    return Version(f"{version}+{variant}") if is_apart and not version.local else version


def of_accelerator(torches: Sequence[Torch | Unknown], claims: Claims) -> list[Torch | Unknown]:
    """Another accelerator's torch is passed over if any other is given."""
    if not (own := claims.accelerator) or not own.is_apart:
        return list(torches)
    others = [it for it in torches if isinstance(it, Torch) and _family(it) != own.family]
    return [it for it in torches if not any(it is other for other in others)] or [
        Unknown(
            str(it.build),
            f"it is a {it.build.variant.accelerator.brand} build, and the wheel is for {own.brand}",
        )
        for it in others
    ]


def reserved(contents: Contents, package: Package) -> dict[Binary, str]:
    """The libraries that the package opens only on a torch of their kind.

    Those are any in a wheel for several kinds of GPU, and one with `cuda` in its name that adds
    to a library for every torch.
    """
    if contents.apparent_variant:
        return {}
    families = contents.families
    if len({*families.values()}) < 2:
        named = [it for it in contents.libraries if purpose_of(it.path).family == Cuda.family]
        for_all = (it for it in contents.libraries if it not in families and it not in named)
        has_core = any(Provider.TORCH.provides(name) for it in for_all for name in it.native.needed)
        families = {it: families.get(it, Cuda.family) for it in named if has_core}
    return {it: own for it, own in families.items() if not package.always_loads(it.path)}


def unnamed(libraries: Iterable[Binary], package: Package) -> frozenset[Binary]:
    """Those that are no module and that no Python file names. Only a library can open them."""
    return frozenset(
        it
        for it in libraries
        if package.is_whole and f"PyInit_{it.path.name.partition('.')[0]}" not in it.native.exports
        if not package.imports_of(module_of(it.path)) and not package.may_open(it.path)
    )


def unjudged(wheel: AuditedWheel) -> dict[type[Accelerator], list[Binary]]:
    """The libraries for each such accelerator of which no torch was at hand.

    Where PyPI has only cpu builds, CUDA's libraries that those pass over are in the same case.
    """
    judging, families = set(map(_family, wheel.torches.values())), wheel.contents.families
    found = {
        kind: [it for it, family in families.items() if family == kind.family]
        for kind in ACCELERATORS
        if kind.is_apart and kind.family not in judging
    }
    if wheel.torches and all(torch.stands_in for torch in wheel.torches.values()):
        known = {**wheel.claims.reserved, **families}
        own = (it for it, family in known.items() if family == Cuda.family)
        found[Cuda] = [it for it in own if it in wheel.spare]
    return {kind: libraries for kind, libraries in found.items() if libraries}


def not_checked(wheel: AuditedWheel) -> Iterator[str]:
    for kind, libraries in unjudged(wheel).items() if wheel.is_torchs else ():
        own = counted(len(libraries), f"{kind.brand} library", f"{kind.brand} libraries")
        yield f"whether its {own} would link, which needs --torch with a build for {kind.brand}"
    unread = {family for it in wheel.contents.libraries for family in it.native.unread_gpu_code}
    for kind in (kind for kind in ACCELERATORS if kind.family in unread):
        yield f"which GPUs its {kind.brand} kernels run on, as their archs cannot be read"


def _family(torch: Torch) -> str:
    return torch.build.variant.accelerator.family
