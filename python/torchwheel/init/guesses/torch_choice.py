"""Choose the torch release for a project from the bounds that it declares."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from torchwheel.errors import UsageError
from torchwheel.init import tables
from torchwheel.init.evidence import Found, Place
from torchwheel.init.guesses import archs, pythons, removed
from torchwheel.init.reading.declared import Declared, name_of
from torchwheel.plan.config.values import torch_release
from torchwheel.variants import Arch, Variant, facts, host
from torchwheel.variants.names import PATTERN

# For a project that admits it: the release that torchwheel's own tests build against.
DEFAULT_RELEASE = Version("2.13.0")


@dataclass(frozen=True)
class Choice:
    """A release, why it was chosen, and the variant if the project's pin names one."""

    release: Version
    reason: str
    variant: Variant | None = None
    bounds: tuple[str, ...] = ()

    @property
    def usual_variant(self) -> Variant:
        return _usual_variant(self.release)

    def admits(self, release: Version) -> bool:
        return _public(self.bounds).contains(release, prereleases=True)


@dataclass(frozen=True)
class _Bound:
    specifiers: str
    place: Place
    words: str = ""  # in place of "asks for torch..."

    def __str__(self) -> str:
        return f"{self.place} {self.words or f'asks for torch{_public([self.specifiers])}'}"


def choose_torch(
    declared: Declared, floor: Found[Version] | None, *, gpu: bool, arch: Found[Arch] | None = None
) -> Choice:
    """Meets each bound that agrees with those before it. Raises UsageError if the first fails.

    `arch` is a GPU that the build insists on.
    """
    python = pythons.preferred(declared)
    stated = [*declared.to_build, *declared.to_run, *declared.setup_requires]
    binding = _on_torch(sorted(stated, key=lambda found: not found.is_sure), python)
    # The plan holds the pyproject to all of its bounds, so none of those can be passed over.
    first = [it for it in binding if it.place.file == declared.build.pyproject_name]
    chosen = first if declared.project.pyproject and first else binding[:1]
    if not _releases(chosen):
        raise UsageError(
            f"{' and '.join(map(str, chosen))}, and no release that torchwheel knows of meets that",
            fix='correct the requirement, or pin the release to build against: "torch==X.Y.Z"',
        )
    further = [*binding, *_of_companions(declared, python), *_in_cmake(declared)]
    further += [_Bound(f">={floor.value}", floor.place)] if floor else []
    for ceiling in removed.ceilings(declared.build, gpu=gpu):
        further.append(_Bound(f"<{ceiling.value[0]}", ceiling.place, ceiling.value[1]))
    further += _with_arch(arch) if arch else []
    for bound in further:
        chosen += [bound] if bound not in chosen and _releases([*chosen, bound]) else []
    chosen = chosen or _hint(declared, python)

    releases = _releases(chosen)
    release = next((it for it in releases if pythons.possible(declared, it)), releases[0])
    bounds = tuple(bound.specifiers for bound in chosen)
    label = re.search(rf"\+({PATTERN})\b", ",".join(bounds))
    reason = _reason(chosen)
    if release != releases[0]:
        reason += f", and torch {releases[0]} has no wheel for a Python that the project allows"
    return Choice(release, reason, Variant(label[1]) if label else None, bounds)


def _usual_variant(release: Version) -> Variant:
    """The CUDA variant that `pip install torch` gives."""
    last_patch = Version(f"{release.major}.{release.minor}.99")
    if last_patch < min(_known()):
        return Variant(tables.for_version("older-variants", release))
    return Variant(facts.for_version("pypi-variant", last_patch))


def _with_arch(arch: Found[Arch]) -> list[_Bound]:
    able = [it for it in _known() if archs.oldest(_usual_variant(it)) <= arch.value]
    words = f"compiles for sm_{arch.value.sm}, which the CUDA of any later torch has dropped"
    return [_Bound(f"<={max(able)}", arch.place, words)] if able else []


def _reason(bounds: list[_Bound]) -> str:
    """The bound that rules out the default, if one does."""
    deciding = [it for it in bounds if DEFAULT_RELEASE not in _releases([it])]
    return str((deciding or bounds)[0]) if bounds else "The project does not name one"


def _public(specifiers: Iterable[str]) -> SpecifierSet:
    """A target supplies the local version, so "==2.9.1+cu128" has to admit 2.9.1."""
    return SpecifierSet(re.sub(r"\+[^,]*", "", ",".join(specifiers)).replace("===", "=="))


def _known() -> list[Version]:
    return [DEFAULT_RELEASE, *sorted(map(Version, facts.table("pypi-variant")), reverse=True)]


def _releases(bounds: list[_Bound]) -> list[Version]:
    """Those that meet all the bounds, the best first."""
    try:
        public = _public(bound.specifiers for bound in bounds)
    except ValueError:  # `===` takes any text
        return []
    older = map(Version, tables.table("torch")["older"])
    candidates = (*_known(), *older, *_named_in(public))
    return [release for release in candidates if public.contains(release, prereleases=True)]


def _named_in(specifiers: SpecifierSet) -> Iterator[Version]:
    """The releases at the bounds, so that one that came out after this torchwheel is found."""
    for specifier in specifiers:
        with contextlib.suppress(InvalidVersion, ValueError):
            bound = Version(specifier.version.removesuffix(".*"))
            stage = bound.public.removeprefix(bound.base_version)
            yield torch_release(f"{bound.major}.{bound.minor}.{bound.micro}{stage}")


def _on_torch(requirements: Iterable[Found[Requirement]], python: str) -> list[_Bound]:
    return [
        _Bound(specifiers, found.place)
        for found in requirements
        if name_of(found) == "torch" and host().needs(found.value, python)
        if (specifiers := str(found.value.specifier) or _pin_in(found.value.url or ""))
    ]


def _pin_in(address: str) -> str:
    """A link to a wheel names its release, and often its variant."""
    wheel = re.search(r"/torch-(\d+\.\d+\.\d+(?:\+\w+)?)-[^/]*\.whl", unquote(address))
    return f"=={wheel[1]}" if wheel else ""


def _of_companions(declared: Declared, python: str) -> Iterator[_Bound]:
    """Most releases of torchvision and torchaudio work with one torch only."""
    for found in (*declared.to_build, *declared.to_run):
        pins = facts.table("requires").get(name_of(found), {})
        if name_of(found) == "torch" or not host().needs(found.value, python):
            continue
        admitted = list(found.value.specifier.filter(pins))
        if admitted and admitted[-1] != list(pins)[-1]:
            newest = pins[admitted[-1]].replace("==", "<=" if admitted[1:] else "==")
            yield _Bound(newest, found.place, f"asks for {found.value}")


def _in_cmake(declared: Declared) -> Iterator[_Bound]:
    for command in declared.build.commands("find_package"):
        match command.arguments:
            case ["Torch", version, *rest] if re.fullmatch(r"\d+(\.\d+){0,2}", version):
                exact = f"=={version}.*" if "EXACT" in rest else None
                yield _Bound(exact or f">={version}", command.place)


def _hint(declared: Declared, python: str) -> list[_Bound]:
    """What the build does not read may be years old, so it has to admit a recent torch."""
    optional = [found for group in declared.optional.values() for found in group]
    hints = _on_torch([*declared.ignored, *declared.in_file("requirements.txt"), *optional], python)
    oldest = min(_known())
    return [hint for hint in hints if any(it >= oldest for it in _releases([hint]))][:1]
