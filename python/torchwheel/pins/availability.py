"""What `bump` asks the indexes: who has this torch, and which companions suit it."""

import enum
import functools
import re
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchwheel.indexes.client import Offer, UnreachableError, list_wheels
from torchwheel.indexes.requires import requirements_of
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install.companions import (
    Choice,
    Fit,
    bound_on,
    choose_release,
    default_page,
    fit_of,
)
from torchwheel.pins.compatibility import bounds
from torchwheel.plan.config import Target
from torchwheel.wheel.distribution import supported_tags
from torchwheel.wheel.identify import variant_of_resolution
from torchwheel.wording import redact

Shelf = dict[Version, tuple[Offer, str]]  # by release: a wheel, and the page that offers it


class Presence(enum.Enum):
    """Whether a target can have a release."""

    PRESENT = enum.auto()
    ABSENT = enum.auto()
    UNKNOWN = enum.auto()


@dataclass(frozen=True)
class Answer:
    """`reason` says why a release is absent, or why that is not known."""

    presence: Presence
    reason: str = ""


@dataclass
class Indexes:
    """The sources of a build, in the same order. Each page is fetched once, or fails once."""

    settings: IndexSettings
    _pages: dict[tuple[str, str], list[Offer] | UnreachableError] = field(default_factory=dict)

    def has_torch(self, target: Target, release: Version) -> Answer:
        for wheelhouse in self.settings.wheelhouses:
            offers = self._reachable(wheelhouse, "torch")
            if not _unserved([o for o in offers if o.version.local], target, release):
                return Answer(Presence.PRESENT)
        if not (index := self.settings.index_for(target.variant)):
            return self._on_default_index(target, release, "TORCHWHEEL_TORCH_INDEX is pypi")
        try:
            offers = self._offers(f"{index}/torch/", "torch")
        except UnreachableError as error:
            detour = f"{redact(index)} cannot be reached ({error.problem})"
            return self._on_default_index(target, release, detour)
        pythons = _unserved(offers, target, release)
        if not pythons:
            return Answer(Presence.PRESENT)
        if any(Version(offer.version.public) == release for offer in _for(offers, target)):
            return Answer(
                Presence.ABSENT, f"{redact(index)} lacks it for Python {', '.join(pythons)}"
            )
        newest = max(
            (Version(offer.version.public) for offer in _for(offers, target)), default="none"
        )
        return Answer(Presence.ABSENT, f"{redact(index)} lacks it; its newest is {newest}")

    def published(self) -> list[Version] | None:
        """The releases of torch on the default index, or None if it cannot be asked."""
        offers = self._reachable(default_page("torch", self.settings), "torch")
        return sorted({Version(offer.version.public) for offer in offers}) or None

    def exists(self, targets: list[Target], release: Version) -> bool:
        """Whether any source offers that release, for whichever Python or variant."""
        pages = {page for target in targets for page in self._places("torch", target)}
        offers = (offer for page in pages for offer in self._reachable(page, "torch"))
        return any(Version(offer.version.public) == release for offer in offers)

    def choose(self, name: str, target: Target, torch: Version) -> Choice | None:
        """The companion's best release, from the first source that has one with a bound."""
        if name == "triton":
            return self._choose_triton(target, torch)
        choices = []
        for shelf in self._shelves(name, target):
            releases = [r for r in shelf if torch.is_prerelease or not r.is_prerelease]
            bound_of = functools.partial(self._bound, "torch", target, shelf)
            choice = choose_release(releases, bound_of, torch)
            if choice and choice.fit > Fit.UNBOUNDED:
                return choice
            choices.append(choice)
        return next(filter(None, choices), None)

    def fit(self, name: str, release: Version, target: Target, torch: Version) -> Fit:
        """What is promised of that release of a companion with that torch."""
        if name == "triton":
            return min(fit_of(self._triton_bound(target, torch), release), Fit.ADMITTED)
        for shelf in self._shelves(name, target):
            if release in shelf:
                return fit_of(self._bound("torch", target, shelf, release), torch)
        return Fit.UNBOUNDED

    def _choose_triton(self, target: Target, torch: Version) -> Choice | None:
        if not (bound := self._triton_bound(target, torch)):
            return None
        releases = [Version(c.version) for c in bound if re.fullmatch(r"==[^=*]+", str(c))]
        releases = releases or [r for s in self._shelves("triton", target) for r in bound.filter(s)]
        return Choice(max(releases), Fit.ADMITTED) if releases else None

    def _triton_bound(self, target: Target, torch: Version) -> SpecifierSet:
        """Here it is torch that names its companion; a CPU build leaves that to the CUDA ones."""
        shelves = (shelf for shelf in self._shelves("torch", target) if torch in shelf)
        bounds = (self._bound("triton", target, shelf, torch) for shelf in shelves)
        return next(filter(None, bounds), SpecifierSet())

    def _on_default_index(self, target: Target, release: Version, detour: str) -> Answer:
        page = default_page("torch", self.settings)
        try:
            offers = self._offers(page, "torch")
            if pythons := _unserved(offers, target, release):
                lack = f"the default index lacks it for Python {', '.join(pythons)}"
                return Answer(Presence.UNKNOWN, f"{detour}, and {lack}")
            wheel = _shelf(offers, page, target)[release]
            variant = variant_of_resolution(_pinned(requirements_of(*wheel, self.settings)))
        except UnreachableError as error:
            lack = f"the default index cannot be asked ({error.problem})"
            return Answer(Presence.UNKNOWN, f"{detour}, and {lack}")
        if (variant.name if variant else "cpu") == target.name:
            return Answer(Presence.PRESENT)
        return Answer(Presence.UNKNOWN, f"{detour}, and the default index has {variant or 'cpu'}")

    def _bound(self, name: str, target: Target, shelf: Shelf, release: Version) -> SpecifierSet:
        return bound_on(name, requirements_of(*shelf[release], self.settings), target.python[0])

    def _places(self, name: str, target: Target) -> list[str]:
        index = self.settings.index_for(target.variant)
        own = [f"{index}/{name}/"] if index else []
        return [*self.settings.wheelhouses, *own, default_page(name, self.settings)]

    def _shelves(self, name: str, target: Target) -> list[Shelf]:
        """Raises UnreachableError if no source offers the package, and one could not be asked."""
        pages = self._places(name, target)
        shelves = [_shelf(self._reachable(page, name), page, target) for page in pages]
        if not any(shelves):
            self._offers(pages[-1], name)
        return shelves

    def _reachable(self, page: str, name: str) -> list[Offer]:
        try:
            return self._offers(page, name)
        except UnreachableError:
            return []

    def _offers(self, page: str, name: str) -> list[Offer]:
        if (page, name) not in self._pages:
            try:
                self._pages[page, name] = list_wheels(page, name, self.settings)
            except UnreachableError as error:
                self._pages[page, name] = error
        if isinstance(answer := self._pages[page, name], UnreachableError):
            raise answer
        return answer


class Shipped:
    """Answers about companions as `Indexes` does, from the metadata that `check` goes by."""

    def choose(self, name: str, _target: Target, torch: Version) -> Choice | None:
        if name != "triton":
            return choose_release(bounds(name), bounds(name).__getitem__, torch)
        bound = bounds("torch").get(torch, SpecifierSet())
        named = list(bound.filter(Version(clause.version.removesuffix(".*")) for clause in bound))
        return Choice(max(named), Fit.ADMITTED) if named else None

    def fit(self, name: str, release: Version, _target: Target, torch: Version) -> Fit:
        if name == "triton":
            return min(fit_of(bounds("torch").get(torch, SpecifierSet()), release), Fit.ADMITTED)
        return fit_of(bounds(name).get(release, SpecifierSet()), torch)


def _for(offers: list[Offer], target: Target) -> list[Offer]:
    return [offer for offer in offers if offer.version.local in {None, target.name}]


def _serves(offer: Offer, python: str) -> bool:
    """On Linux, whatever this machine is: a bump is often made on a laptop."""
    accepted = _interpreters(python)
    return any(
        (tag.interpreter, tag.abi) in accepted
        and ("linux" in tag.platform or tag.platform == "any")
        for tag in offer.tags
    )


@functools.cache
def _interpreters(python: str) -> set[tuple[str, str]]:
    return {(tag.interpreter, tag.abi) for tag in supported_tags(python)}


def _unserved(offers: list[Offer], target: Target, release: Version) -> list[str]:
    """The target's Pythons for which there is no wheel of that release."""
    own = [offer for offer in _for(offers, target) if Version(offer.version.public) == release]
    return [python for python in target.python if not any(_serves(o, python) for o in own)]


def _shelf(offers: list[Offer], page: str, target: Target) -> Shelf:
    usable = [offer for offer in _for(offers, target) if _serves(offer, target.python[0])]
    # PyPI's aarch64 wheels of torch have been CPU builds, which name no triton and no CUDA.
    usable.sort(key=lambda offer: any("x86_64" in tag.platform for tag in offer.tags))
    return {Version(offer.version.public): (offer, page) for offer in usable}


def _pinned(requirements: list[Requirement]) -> dict[str, str]:
    return {
        r.name: clause.version
        for r in requirements
        for clause in r.specifier
        if clause.operator != "<"
    }
