"""Which builds of torch a wheel is held to when none is named: those that its users would get."""

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from torchwheel.audit.claims import Claims
from torchwheel.audit.linking import symbols
from torchwheel.audit.linking.scopes import Scope
from torchwheel.audit.torches import Torch
from torchwheel.audit.torches.table import shipped
from torchwheel.variants import CPU, Platform, Provider, TorchBuild, Variant
from torchwheel.wheel.bundle import Bundle

OLDEST_SHIPPED = Version("2.6.0")


@dataclass(frozen=True)
class Unknown:
    """A build of torch whose exports could not be had."""

    name: str
    reason: str


def version_in(text: str) -> Version | None:
    """None unless it names an exact release, and so is no path."""
    with contextlib.suppress(InvalidVersion):
        return (
            Version(text)
            if re.match(r"\d+\.\d+\.\d+", text) and not text.endswith(".whl")
            else None
        )
    return None


def of_platform(torches: Sequence[Torch | Unknown], platform: Platform) -> list[Torch | Unknown]:
    """Another platform's torch says nothing of a wheel. It is passed over if any other is given."""
    others = [it for it in torches if isinstance(it, Torch) and it.platform.name != platform.name]
    return [it for it in torches if not any(it is other for other in others)] or [
        Unknown(
            str(it.build),
            f"it is for {it.platform.in_words}, and the wheel for {platform.in_words}",
        )
        for it in others
    ]


def build_chosen(bundle: Bundle, torch: Version) -> TorchBuild | None:
    """The build that a bundle takes at import. Without a variant, the release alone decides."""
    own = next((it for it in bundle.builds if it.release == Version(torch.public)), None)
    if not own or not torch.local or not own.variant.accelerator.has_gpu:
        return own
    return own if own.variant.accelerator.is_served_by(Variant(torch.local).accelerator) else None


def uses_torch(scopes: Iterable[Scope]) -> bool:
    return any(
        any(map(Provider.TORCH.provides, scope.needs))
        or any(symbols.CLASSIC.match(name) or name.startswith("aoti_") for name in scope.imports)
        for scope in scopes
    )


def for_pythons(claims: Claims) -> list[Torch]:
    """The shipped builds that suit the wheel's Pythons, whatever it requires."""
    table, pythons = shipped(claims.platform), {python for python, _ in claims.pins}
    return [
        torch
        for build, torch in table.torches.items()
        if pythons.intersection(table.pythons.get(build.release, pythons))
    ]


def _suits(build: TorchBuild, claims: Claims) -> bool:
    if claims.accelerator:
        return claims.accelerator.is_served_by(build.variant.accelerator)
    return build in shipped(claims.platform).pypi


def admitted(claims: Claims) -> list[Torch]:
    """A pin such as `==2.13.0+cpu` names its build, whatever the wheel's variant."""
    table = shipped(claims.platform)
    candidates = {torch.build for torch in for_pythons(claims) if _suits(torch.build, claims)}
    spelled_out = set(map(str, claims.named_versions()))
    return [
        torch
        for build, torch in table.torches.items()
        if build in candidates or str(build) in spelled_out
        if claims.admits(str(build), table.pythons.get(build.release))
    ]


def pinned_but_not_shipped(claims: Claims) -> Iterator[str]:
    """The names, as `--torch` takes them, of the exact pins that none of those builds meets."""
    builds = [str(torch.build) for torch in admitted(claims)]
    for specifier in claims.specifiers:
        exact = [c.version for c in specifier if c.operator in {"==", "==="}]
        if not exact or any(specifier.contains(build, prereleases=True) for build in builds):
            continue
        if not exact[0].endswith("*") and exact[0] not in {b.partition("+")[0] for b in builds}:
            # PyPI's build serves a cpu wheel, and `cu12` is no build's name.
            variant = claims.variant
            names_a_build = variant and variant != CPU and not variant.is_partial
            names_a_build = names_a_build or (variant and variant.accelerator.is_apart)
            yield f"{exact[0]}+{variant}" if names_a_build and "+" not in exact[0] else exact[0]


def admits_older_than_shipped(claims: Claims) -> bool:
    oldest = OLDEST_SHIPPED.release[:2]
    return any(minor < oldest for it in claims.specifiers for minor in admitted_minors(it))


@functools.cache
def admitted_minors(specifier: SpecifierSet) -> set[tuple[int, ...]]:
    """Of the minor releases that exist, or that the specifier names, or that are next to those."""
    named = (re.match(r"\d{1,9}(\.\d{1,9})*", clause.version) for clause in specifier)
    versions = {Version(found[0]) for found in named if found}
    versions |= {build.release for build in shipped().pypi}
    probes = {
        Version(f"{version.major}.{max(0, version.minor + step)}.{patch}")
        for version in versions
        for step in (-1, 0, 1)
        for patch in (0, version.micro, version.micro + 1)
    }
    return {(probe.major, probe.minor) for probe in specifier.filter(probes)}
