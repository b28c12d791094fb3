"""Where torch comes from: a wheelhouse, else its variant's index, else the default index."""

import enum
import json
import shlex
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from torchwheel.errors import BuildError
from torchwheel.indexes.client import Offer, UnreachableError, list_wheels
from torchwheel.indexes.settings import split_credentials
from torchwheel.install.uv import Uv
from torchwheel.system import storage
from torchwheel.variants.names import TorchBuild, Variant
from torchwheel.wheel.distribution import supported_tags
from torchwheel.wheel.identify import build_of_wheel, variant_of_resolution
from torchwheel.wording import redact

_OTHER_SOURCES = (
    "set TORCHWHEEL_TORCH_INDEX to an index that has it, pass --find-links with a folder that "
    "holds its wheel, or change `torch`"
)


class Kind(enum.StrEnum):
    """The kinds of source, in the order in which they are tried."""

    WHEELHOUSE = "wheelhouse"
    INDEX = "index"
    DEFAULT_INDEX = "default index"


@dataclass(frozen=True)
class Source:
    """A place that has a build of torch, under the version that the place gives it."""

    kind: Kind
    torch: TorchBuild
    version: str
    location: str = ""
    has_triton: bool = False
    stamp: str = ""  # tells a local wheel from one that replaces it
    detour: str = ""  # why the variant's index was passed over

    @property
    def requirement(self) -> str:
        # "==2.13.0" would admit every local version, and so every variant.
        return f"torch=={'' if '+' in self.version else '='}{self.version}"

    @property
    def identity(self) -> str:
        """Changes when what was installed or compiled from it no longer holds."""
        return f"{self.torch} {self.requirement} {self} {self.stamp}"

    @property
    def pip_arguments(self) -> str:
        """What makes pip take this torch, rather than the default index's."""
        option = {Kind.WHEELHOUSE: "--find-links", Kind.INDEX: "--extra-index-url"}.get(self.kind)
        place = [option, split_credentials(self.location)[0]] if option else []
        return shlex.join([self.requirement, *place])

    def __str__(self) -> str:
        return f"the {self.kind} {redact(self.location)}".rstrip()


class UnavailableError(BuildError):
    """No source has that build. It is `certain` if every source that was meant to answer did."""

    def __init__(self, torch: TorchBuild, cause: str, *, certain: bool = True) -> None:
        super().__init__(f"torch {torch} cannot be had", cause=cause, fix=_OTHER_SOURCES)
        self.certain = certain


def find_torch(torch: TorchBuild, python: str, uv: Uv) -> Source:
    """Choose the source of one build of torch for one Python. Raises UnavailableError."""
    for wheelhouse in uv.settings.wheelhouses:
        try:
            offers = list_wheels(wheelhouse, "torch", uv.settings)
        except UnreachableError:
            continue
        if offer := _match(offers, torch, python, trust_unlabelled=False):
            stat = offer.location.stat() if isinstance(offer.location, Path) else None
            stamp = f"{stat.st_size} {stat.st_mtime_ns}" if stat else ""
            return Source(Kind.WHEELHOUSE, torch, str(offer.version), wheelhouse, stamp=stamp)
    if not (index := uv.settings.index_for(torch.variant)):
        return _from_default_index(torch, python, uv, "TORCHWHEEL_TORCH_INDEX is pypi")
    try:
        return _from_index(index, torch, python, uv)
    except UnreachableError as error:
        detour = f"{redact(index)} cannot be reached: {error.problem}"
        return _from_default_index(torch, python, uv, detour)


def _match(
    offers: list[Offer], torch: TorchBuild, python: str, *, trust_unlabelled: bool
) -> Offer | None:
    """A wheel without a local version is PyPI's, and only its contents tell its variant."""
    for offer in sorted(_fitting(offers, torch, python), key=lambda o: o.version.local is None):
        if offer.version.local:
            found = Variant(offer.version.local) == torch.variant
        elif isinstance(offer.location, Path):
            found = build_of_wheel(offer.location) == torch
        else:
            found = trust_unlabelled
        if found:
            return offer
    return None


def _fitting(offers: list[Offer], torch: TorchBuild, python: str) -> list[Offer]:
    tags = supported_tags(python)
    return [o for o in offers if o.version.public == str(torch.release) and o.tags & tags]


def _from_index(index: str, torch: TorchBuild, python: str, uv: Uv) -> Source:
    memo = storage.cache_folder() / "sources" / storage.digest(redact(index), torch, python)
    if uv.settings.offline and (text := storage.read_stamp(memo)):
        return Source(Kind.INDEX, torch, location=index, **json.loads(text))
    offers = list_wheels(f"{index}/torch/", "torch", uv.settings)
    if not (offer := _match(offers, torch, python, trust_unlabelled=True)):
        raise UnavailableError(torch, f"the index {redact(index)} {_holds(offers, torch, python)}")
    try:
        has_triton = bool(
            torch.variant.cuda and list_wheels(f"{index}/triton/", "triton", uv.settings)
        )
    except UnreachableError:
        has_triton = False
    source = Source(Kind.INDEX, torch, str(offer.version), index, has_triton)
    facts = {key: asdict(source)[key] for key in ("version", "has_triton")}
    storage.write_atomically(memo, json.dumps(facts))
    return source


def _holds(offers: list[Offer], torch: TorchBuild, python: str) -> str:
    if other_variants := sorted({str(o.version) for o in _fitting(offers, torch, python)}):
        return f"has that release only as {', '.join(other_variants)}"
    if any(offer.version.public == str(torch.release) for offer in offers):
        return f"has that release, but not for Python {python} on this platform"
    newest = sorted({offer.version for offer in offers})[-3:]
    return f"lacks that release; its newest are: {', '.join(map(str, newest)) or 'none'}"


def default_build(torch: TorchBuild, python: str, uv: Uv) -> Source | None:
    """The default index's build of that release, in whatever variant it is."""
    source = Source(Kind.DEFAULT_INDEX, torch, str(torch.release))
    if (versions := uv.resolve([source.requirement], python)) is None:
        return None
    # Where the requirements do not tell, the check after installing does.
    offered = variant_of_resolution(versions) or torch.variant
    return replace(source, torch=TorchBuild(torch.release, offered))


def _from_default_index(torch: TorchBuild, python: str, uv: Uv, detour: str) -> Source:
    source = default_build(torch, python, uv)
    if source and source.torch == torch:
        return replace(source, detour=detour)
    found = f" has no torch {torch.release} for Python {python}"
    if source:
        found = f"'s torch {torch.release} is the {source.torch.variant} variant"
    cause = f"{detour}, and the default index{found}"
    raise UnavailableError(torch, cause, certain=not uv.settings.torch_index)
