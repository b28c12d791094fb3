"""Which release of a companion suits a release of torch. One rule serves builds and `bump`.

A resolver takes the newest release that does not object, and torchaudio 2.11.0 objects to no
torch, yet fails on 2.10. So releases are ranked by what their metadata promises.
"""

import enum
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.indexes.client import Offer, UnreachableError, list_wheels
from torchwheel.indexes.requires import requirements_of
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install.source import Kind, Source
from torchwheel.system import storage
from torchwheel.wheel.distribution import supported_tags
from torchwheel.wording import redact

# Built once for each variant of torch, so they must come from where torch does.
VARIANT_BOUND = frozenset({"torchvision", "torchaudio", "torchcodec", "torchao"})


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


def bound_on(name: str, requirements: Iterable[Requirement], python: str) -> SpecifierSet:
    """What these requirements ask of `name`, whichever variant they name."""
    own = [r for r in _on(requirements, python) if canonicalize_name(r.name) == name]
    return SpecifierSet(",".join(str(c).partition("+")[0] for r in own for c in r.specifier))


def _on(requirements: Iterable[Requirement], python: str) -> list[Requirement]:
    """Those that hold on Linux with that Python, wherever this runs."""
    version = python.removesuffix("t")
    linux = {
        "sys_platform": "linux",
        "platform_system": "Linux",
        "python_version": version,
        "python_full_version": f"{version}.99",
        "extra": "",
    }
    return [r for r in requirements if r.marker is None or r.marker.evaluate(linux)]


def default_page(project: str, settings: IndexSettings) -> str:
    """The project's page on the default index."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    index = settings.mirror or PYPI_SIMPLE_ENDPOINT
    return f"{index.rstrip('/') if '://' in index else Path(index).resolve().as_uri()}/{project}/"


def comes_with_torch(name: str, source: Source, settings: IndexSettings) -> bool:
    """False where a companion is left to the default index, as a wheelhouse does not have it."""
    if source.kind is Kind.WHEELHOUSE:
        return bool(_offers_at(source.location, name, settings))
    return source.kind is Kind.INDEX


@dataclass(frozen=True)
class Companions:
    """Chooses the companions of one venv.

    `limits` are requirements that narrow the choice but add nothing. Venvs with the same limits
    get the same releases, whichever of them each one requires.
    """

    source: Source
    python: str
    settings: IndexSettings
    limits: Sequence[str] = ()
    overrides: Sequence[str] = ()
    note: Callable[[str], None] = lambda _text: None

    def pinned(self, requirements: Sequence[str]) -> list[str]:
        """The requirements, and after them an exact pin on each companion among them."""
        required = [Requirement(text) for text in requirements]
        settled = [*map(Requirement, self.overrides), *(r for r in required if r.url)]
        open_names = VARIANT_BOUND - {canonicalize_name(r.name) for r in settled}
        limiting = [*required, *map(Requirement, self.limits)]
        pins = []
        for name in sorted(
            open_names & {canonicalize_name(r.name) for r in _on(required, self.python)}
        ):
            version = self._choose(name, bound_on(name, limiting, self.python))
            # "==0.28.0" would admit every local version, and so every variant.
            pins.append(f"{name}=={'' if version.local else '='}{version}")
        return [*requirements, *pins]

    def _choose(self, name: str, wanted: SpecifierSet) -> Version:
        torch, python, settings = self.source.torch, self.python, self.settings
        where, pages = self._pages(name)
        offers = [(offer, page) for page in pages for offer in _offers_at(page, name, settings)]
        usable = {
            Version(offer.version.public): (offer, page)
            for offer, page in sorted(offers, key=lambda pair: pair[0].version)  # labelled last
            if offer.tags & supported_tags(python)
            if offer.version.local in {None, torch.variant.name}
        }

        def bound_of(release: Version) -> SpecifierSet:
            return bound_on("torch", requirements_of(*usable[release], settings), python)

        candidates = list(wanted.filter(usable, prereleases=torch.release.is_prerelease or None))
        try:
            choice = choose_release(candidates, bound_of, torch.release)
        except UnreachableError as error:
            raise BuildError(
                f"the metadata of {name} could not be read from {where}: {error.problem}",
                fix="build once while it can be reached; --offline works after that",
            ) from None
        if choice is None:
            newest = ", ".join(map(str, sorted({offer.version for offer, _ in offers})[-3:]))
            raise BuildError(
                f"{where} has no {name}{wanted} for torch {torch} on Python {python}",
                cause=f"its newest are {newest}" if newest else "it lacks it, or is out of reach",
                fix=f"change what `companions` or the pyproject asks of {name}, or pass "
                f"--find-links with a folder that holds this variant of torch and of {name}",
            )
        if choice.fit is Fit.UNBOUNDED and len(candidates) > 1:
            self.note(
                f"no {name} says that it suits torch {torch.release}, so the newest that does not "
                f"object was taken, {choice.release}; pin another in `companions` if it fails"
            )
        return usable[choice.release][0].version

    def _pages(self, name: str) -> tuple[str, list[str]]:
        """Where uv will look for a companion: in words, and as pages or folders."""
        source = self.source
        if not comes_with_torch(name, source, self.settings):
            pages = [*self.settings.wheelhouses, default_page(name, self.settings)]
            return "the default index", pages
        is_index = source.kind is Kind.INDEX
        return str(source), [f"{source.location}/{name}/" if is_index else source.location]


def _offers_at(page: str, name: str, settings: IndexSettings) -> list[Offer]:
    """What a page offers; or, if it cannot be reached, what it offered the last time."""
    if not page.startswith(("http://", "https://")):
        try:
            return list_wheels(page, name, settings)
        except UnreachableError:
            return []
    memo = storage.cache_folder() / "offers" / storage.digest(redact(page), name)
    try:
        offers = list_wheels(page, name, settings)
    except UnreachableError:
        return [
            Offer(Version(version), frozenset().union(*map(parse_tag, tags)), url)
            for version, tags, url in json.loads(storage.read_stamp(memo) or "[]")
        ]
    rows = [(str(o.version), sorted(map(str, o.tags)), redact(str(o.location))) for o in offers]
    storage.write_atomically(memo, json.dumps(rows))
    return offers
