"""Which release of a companion suits a release of torch. One rule serves builds and `bump`.

A resolver takes the newest release that does not object, and torchaudio 2.11.0 objects to no
torch, yet fails on 2.10. So releases are ranked by what their metadata promises.
"""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.indexes.client import IndexClient, by_release
from torchwheel.indexes.files import requirements_of
from torchwheel.indexes.settings import UnreachableError
from torchwheel.indexes.sources import Source, SourceKind
from torchwheel.plan import Cell
from torchwheel.variants import Platform


class Fit(enum.IntEnum):
    """What a release's metadata says of one torch, from worst to best."""

    EXCLUDED = 0
    UNBOUNDED = 1
    ADMITTED = 2
    PINNED = 3


@dataclass(frozen=True)
class Choice:
    """A release of a companion, and how well it is known to suit."""

    release: Version
    fit: Fit


def fit_of(bound: SpecifierSet, torch: Version) -> Fit:
    if not bound:
        return Fit.UNBOUNDED
    if not bound.contains(torch, prereleases=True):
        return Fit.EXCLUDED
    return Fit.PINNED if _pinned_release(bound) else Fit.ADMITTED


def choose_release(
    releases: Iterable[Version], bound_of: Callable[[Version], SpecifierSet], torch: Version
) -> Choice | None:
    """The newest release that pins `torch`, else that admits it, else that gives no bound.

    `bound_of` costs a request, so it is called from the newest down, and no further than needed.
    """
    best = None
    for release in sorted(releases, reverse=True):
        bound = bound_of(release)
        fit, pinned = fit_of(bound, torch), _pinned_release(bound)
        if fit is Fit.PINNED:
            return Choice(release, fit)
        if fit > (best.fit if best else Fit.EXCLUDED):
            best = Choice(release, fit)
        elif pinned and pinned < torch:
            break  # the rest are for older torch still
        elif pinned and best and best.fit is Fit.UNBOUNDED:
            best = None  # it came after a release for a newer torch, so it is no older itself
    return best


def _pinned_release(bound: SpecifierSet) -> Version | None:
    exact = (clause.version for clause in bound if clause.operator in {"==", "===", "~="})
    return next((Version(version.removesuffix(".*")) for version in exact), None)


def bound_on(
    name: str, requirements: Iterable[Requirement], platform: Platform, python: str
) -> SpecifierSet:
    """What these requirements ask of `name`, whichever variant they name."""
    own = [r for r in requirements if canonicalize_name(r.name) == name]
    clauses = [clause for r in own if platform.needs(r, python) for clause in r.specifier]
    return SpecifierSet(",".join(str(clause).partition("+")[0] for clause in clauses))


def comes_with_torch(name: str, source: Source, client: IndexClient) -> bool:
    """False where a companion is left to the default index, as a wheelhouse does not have it."""
    if source.kind is SourceKind.WHEELHOUSE:
        return bool(client.reachable(source.location, name))
    return source.kind is SourceKind.INDEX


def choose_companion(
    name: str, wanted: SpecifierSet, cell: Cell, source: Source, client: IndexClient
) -> tuple[Version, bool]:
    """The version that suits the source's torch, and whether that is only a guess."""
    torch, settings = source.torch, client.settings
    where, pages = "the default index", [*settings.wheelhouses, settings.default_page(name)]
    if comes_with_torch(name, source, client):
        is_index = source.kind is SourceKind.INDEX
        where, pages = str(source), [f"{source.location}/{name}/" if is_index else source.location]
    wheels = [wheel for page in pages for wheel in client.reachable(page, name)]
    usable = by_release(wheels, torch.variant, cell.platform, cell.python)

    def bound_of(release: Version) -> SpecifierSet:
        requirements = requirements_of(usable[release], settings)
        return bound_on("torch", requirements, cell.platform, cell.python)

    candidates = list(wanted.filter(usable, prereleases=torch.release.is_prerelease or None))
    try:
        choice = choose_release(candidates, bound_of, torch.release)
    except UnreachableError as error:
        raise BuildError(
            f"the metadata of {name} could not be read from {where}: {error.problem}",
            fix="build once while it can be reached; --offline works after that",
        ) from None
    if choice is None:
        newest = ", ".join(map(str, sorted({wheel.version for wheel in wheels})[-3:]))
        raise BuildError(
            f"{where} has no {name}{wanted} for torch {torch} on Python {cell.python}",
            cause=f"its newest are {newest}"
            if newest
            else "it has no such package, or cannot be reached",
            fix=f"change what `companions` or the pyproject asks of {name}, or pass "
            f"--find-links with a folder that holds this variant of torch and of {name}",
        )
    return usable[choice.release].version, choice.fit is Fit.UNBOUNDED and len(candidates) > 1
