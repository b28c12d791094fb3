"""What `bump` asks the indexes: who has this torch, and which companions suit it."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchwheel.indexes.client import IndexClient, ListedWheel, by_release
from torchwheel.indexes.files import requirements_of
from torchwheel.indexes.settings import OutageError, UnreachableError
from torchwheel.indexes.sources import UnavailableError, find_listed
from torchwheel.install.companions import Choice, Fit, bound_on, choose_release, fit_of
from torchwheel.pins.compatibility import bounds
from torchwheel.pins.reading.owners import variant_of
from torchwheel.plan import Cell, Project, Target
from torchwheel.variants import CPU, REFERENCE, Platform, TorchBuild, Variant
from torchwheel.variants.platforms import ANY_LINUX

# By release, a function that tells what a companion requires of torch, or torch of triton.
Bounds = dict[Version, Callable[[], SpecifierSet]]


def _on(target: Target, torch: Version) -> Target:
    return replace(target, variant=variant_of(target, torch))


class ShippedBounds:
    """Which companion goes with which torch, by the shipped facts that `check` goes by."""

    def choose(self, name: str, target: Target, torch: Version) -> Choice | None:
        """The companion's best release, from the first source that has one with a bound."""
        target = _on(target, torch)
        if name == "triton":
            return self._choose_triton(target, torch)
        guess = None
        for known in self._sources(name, target):
            releases = [r for r in known if torch.is_prerelease or not r.is_prerelease]
            choice = choose_release(releases, lambda release: known[release](), torch)  # noqa: B023
            if choice and choice.fit > Fit.UNBOUNDED:
                return choice
            guess = guess or choice
        return guess

    def fit(self, name: str, release: Version, target: Target, torch: Version) -> Fit:
        """What is promised of that release of a companion with that torch."""
        target = _on(target, torch)
        if name == "triton":  # here it is torch that names its companion
            return min(fit_of(self._bound("torch", torch, target), release), Fit.ADMITTED)
        return fit_of(self._bound(name, release, target), torch)

    def _choose_triton(self, target: Target, torch: Version) -> Choice | None:
        bound = self._bound("torch", torch, target)
        releases = [Version(clause.version.removesuffix(".*")) for clause in bound]
        if bound and not re.fullmatch(r"==[^=*]+", str(bound)):
            releases = [r for known in self._sources("triton", target) for r in known] or releases
        newest = max(bound.filter(releases), default=None)
        return Choice(newest, Fit.ADMITTED) if newest else None

    def _bound(self, name: str, release: Version, target: Target) -> SpecifierSet:
        """From the first source that gives one: a CPU torch leaves triton to the GPU builds."""
        given = (known[release]() for known in self._sources(name, target) if release in known)
        return next(filter(None, given), SpecifierSet())

    def _sources(self, name: str, _target: Target) -> list[Bounds]:
        shipped = bounds(name)
        return [{release: functools.partial(shipped.__getitem__, release) for release in shipped}]


@dataclass(frozen=True)
class Indexes(ShippedBounds):
    """The same by the sources of a build, on Linux: a bump is often made on a laptop."""

    client: IndexClient

    def confirm(self, target: Target, release: Version) -> None:
        """Raises UnavailableError if the target cannot have it, UnreachableError if unknown."""
        client = self._client_of(target)
        platforms = [*map(Platform.named, target.platforms)] or [ANY_LINUX]
        for platform, python in itertools.product(platforms, target.python):
            torch = target.build_of(release, platform)
            cell = Cell(target, torch, python, platform, Project(target.source))
            if cell.is_excluded:
                continue
            where = f"for {platform.machine}, " if platform.machine else ""
            try:
                find_listed(torch, platform, python, client)
            except UnavailableError as error:
                raise UnavailableError(torch, where + error.cause) from None
            except UnreachableError as detour:
                if lack := self._default_lacks(cell):
                    problem = f"{where}{detour}, and the default index {lack}"
                    raise UnreachableError(problem) from None

    def on_pypi(self, target: Target, release: Version) -> TorchBuild | None:
        """The default index's build, where that can be asked and has a CUDA one, as PyPI does."""
        torch = target.build_of(release, REFERENCE)
        for python in target.python:
            with contextlib.suppress(UnreachableError):
                cell = Cell(target, torch, python, REFERENCE, Project(target.source))
                variant = self._default_variant(cell)
                if variant and variant.accelerator.is_on_pypi:
                    return TorchBuild(release, variant)
        return None

    def releases(self, targets: list[Target], near: Version) -> set[Version]:
        """Those of torch on the default index and the targets' sources, for whichever Python."""
        pages = {self.client.settings.default_page("torch")}
        pages.update(*(self._places("torch", _on(target, near)) for target in targets))
        return {wheel.release for page in pages for wheel in self._listed(page, "torch")}

    def _listed(self, page: str, name: str) -> list[ListedWheel]:
        """Nothing is installed from it, so a failing index is no worse than one out of reach."""
        try:
            return self.client.reachable(page, name)
        except OutageError:
            return []

    def _default_lacks(self, cell: Cell) -> str | None:
        try:
            if not (variant := self._default_variant(cell)):
                return f"lacks it for Python {cell.python}"
        except UnreachableError as error:
            return f"cannot be reached ({error.problem})"
        return None if variant == cell.torch.variant else f"has {variant}"

    def _default_variant(self, cell: Cell) -> Variant | None:
        settings, python = self.client.settings, cell.python
        wheels = self.client.wheels(settings.default_page("torch"), "torch")
        usable = by_release(wheels, cell.torch.variant, cell.platform, python)
        if not (wheel := usable.get(cell.torch.release)):
            return None
        requirements = requirements_of(wheel, settings)
        if cell.platform.machine:  # a CPU build for aarch64 has x86_64's requirements, marked
            requirements = [it for it in requirements if cell.platform.needs(it, python)]
        pins = {r.name: c.version for r in requirements for c in r.specifier if c.operator != "<"}
        return Variant.of_requirements(pins) or CPU

    def _places(self, name: str, target: Target) -> list[str]:
        settings = self._client_of(target).settings
        indexes = settings.indexes_for(TorchBuild(max(target.torch), target.variant))
        own = [f"{index}/{name}/" for index in indexes]
        return [*settings.wheelhouses, *own, settings.default_page(name)]

    def _client_of(self, target: Target) -> IndexClient:
        return replace(
            self.client, settings=self.client.settings.configured(target.torch_index, ())
        )

    def _sources(self, name: str, target: Target) -> list[Bounds]:
        """Raises UnreachableError if no source lists the package, and one could not be asked."""
        python, other = target.python[0], "triton" if name == "torch" else "torch"

        def bound_of(wheel: ListedWheel) -> SpecifierSet:
            return bound_on(other, requirements_of(wheel, self.client.settings), REFERENCE, python)

        sources: list[Bounds] = []
        for page in self._places(name, target):
            usable = by_release(self._listed(page, name), target.variant, ANY_LINUX, python)
            sources.append({r: functools.partial(bound_of, wheel) for r, wheel in usable.items()})
        if not any(sources):
            self.client.wheels(self.client.settings.default_page(name), name)
        return sources
