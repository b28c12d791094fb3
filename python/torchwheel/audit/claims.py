"""What a wheel promises: its variant, its GPU archs, and which torch on which Python."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torchwheel.variants import Accelerator, Cuda, GpuArch, Platform, Variant
from torchwheel.wheel.archive import BUILD_INFO, UnreadableError
from torchwheel.wheel.contents import Binary, Contents

_MINORS = range(6, 30)  # of Python 3


@dataclass(frozen=True)
class Claims:
    """`pins` has, for each Python, what the wheel asks of torch: anything, if it does not ask."""

    platform: Platform
    variant: Variant | None
    archs: tuple[GpuArch, ...]
    pins: tuple[tuple[str, SpecifierSet], ...]
    requires_torch: bool
    only_in_extra: bool
    dependencies: frozenset[str]
    # The family of each library that only a torch of that family opens.
    reserved: Mapping[Binary, str] = field(default_factory=dict, compare=False)
    unnamed: frozenset[Binary] = frozenset()  # those of them that no Python file leads to

    @property
    def accelerator(self) -> Accelerator | None:
        return self.variant.accelerator if self.variant else None

    @property
    def specifiers(self) -> list[SpecifierSet]:
        return list(dict.fromkeys(specifier for _, specifier in self.pins))

    @property
    def declared(self) -> str:
        return " or ".join(f"torch{specifier}" for specifier in self.specifiers)

    def admits(self, version: str, pythons: Iterable[str] | None = None) -> bool:
        """`pythons` are those that this torch has wheels for, if that is known."""
        public = version.partition("+")[0]  # `===` compares text, and PyPI's has no local part
        return any(
            specifier.contains(version, prereleases=True) or str(specifier) == f"==={public}"
            for python, specifier in self.pins
            if pythons is None or python in pythons
        )

    def named_versions(self) -> list[Version]:
        """The versions that the pins spell out."""
        texts = {clause.version for specifier in self.specifiers for clause in specifier}
        return sorted(Version(t) for t in texts if re.fullmatch(r"\d+(\.\d+)*(\+[a-z\d.]*\w)?", t))


def read_claims(contents: Contents) -> Claims:
    try:
        return _read(contents)
    except (UndefinedComparison, UndefinedEnvironmentName, InvalidSpecifier, InvalidVersion) as bad:
        member = f"{contents.dist_info}/METADATA"
        problem = f"{member} has a requirement that cannot be evaluated: {bad}"
        raise UnreadableError(problem, member, fix="correct it, and build again") from None


def _read(contents: Contents) -> Claims:
    # If there is none, a rule says so, and the other rules go by the tags.
    pythons = installable_pythons(contents) or pythons_of_tags(contents)
    on_torch = [it for it in contents.requires if canonicalize_name(it.name) == "torch"]
    extras = contents.metadata.get("provides_extra", [])
    always = tuple(_pins(contents, on_torch, pythons, [""]))
    pins = always or tuple(_pins(contents, on_torch, pythons, extras))
    return Claims(
        contents.platform,
        contents.apparent_variant,
        _archs(contents),
        pins or tuple((python, SpecifierSet()) for python in pythons),
        requires_torch=bool(pins if pythons else on_torch),  # a tag such as PyPy's has none
        only_in_extra=bool(pins) and not always,
        dependencies=frozenset(
            canonicalize_name(requirement.name)
            for requirement in contents.requires
            if any(contents.platform.needs(requirement, python) for python in pythons)
        ),
    )


def _archs(contents: Contents) -> tuple[GpuArch, ...]:
    accelerator = contents.variant.accelerator if contents.variant else None
    try:
        kind = type(accelerator) if accelerator and accelerator.has_gpu else Cuda
        return kind.parse_archs(contents.build_info.get("archs", ()))
    except (TypeError, ValueError) as error:
        member = f"{contents.dist_info}/{BUILD_INFO}"
        raise UnreadableError(f"{member} is damaged: {error}", member) from None


def pythons_of_tags(contents: Contents) -> list[str]:
    return [f"3.{it}" for it in _MINORS if any(_installs_on(tag, it) for tag in contents.tags)]


def installable_pythons(contents: Contents) -> list[str]:
    """Those of its tags that its Requires-Python allows."""
    allowed = SpecifierSet(contents.metadata.get("requires_python", ""))
    tagged = pythons_of_tags(contents)
    return [it for it in tagged if any(f"{it}.{patch}" in allowed for patch in (0, 99))]


def _installs_on(tag: Tag, minor: int) -> bool:
    if not (named := re.fullmatch(r"(cp|py)3(\d{0,2})", tag.interpreter)):
        return False
    is_floor = named[1] == "py" or tag.abi.startswith("abi3")
    return minor >= int(named[2] or 0) if is_floor else named[2] == str(minor)


def _pins(
    contents: Contents, on_torch: list[Requirement], pythons: list[str], extras: list[str]
) -> Iterator[tuple[str, SpecifierSet]]:
    for python in pythons:
        for extra in extras:
            if applying := [r for r in on_torch if contents.platform.needs(r, python, extra)]:
                yield python, SpecifierSet([c for r in applying for c in r.specifier])
