"""Where torch comes from: a wheelhouse, else its variant's index, else the default index."""

import enum
import shlex
from dataclasses import dataclass

from torchwheel.errors import BuildError
from torchwheel.indexes.client import IndexClient, ListedWheel, by_release
from torchwheel.indexes.settings import OutageError, UnreachableError, split_credentials
from torchwheel.variants import Platform, TorchBuild
from torchwheel.wheel.identify import build_of_wheel
from torchwheel.wording import redact

OTHER_SOURCES = (
    "set `torch-index` or TORCHWHEEL_TORCH_INDEX to an index that has it, pass --find-links with a "
    "folder that holds its wheel, or change `torch`"
)


class SourceKind(enum.StrEnum):
    """The kinds of source, in the order in which they are tried."""

    WHEELHOUSE = "wheelhouse"
    INDEX = "index"
    DEFAULT_INDEX = "default index"


@dataclass(frozen=True)
class Source:
    """A place that has a build of torch, under the version that the place gives it."""

    kind: SourceKind
    torch: TorchBuild
    version: str
    location: str = ""
    wheel: ListedWheel | None = None  # uv chooses the default index's
    detour: str = ""  # why the variant's index was passed over

    @property
    def requirement(self) -> str:
        return exactly("torch", self.version)

    @property
    def identity(self) -> str:
        """Changes when what was installed or compiled from it no longer holds."""
        stat = self.wheel.path.stat() if self.wheel and self.wheel.path else None
        return f"{self.torch} {self.requirement} {self} {stat and (stat.st_size, stat.st_mtime_ns)}"

    @property
    def pip_arguments(self) -> str:
        """What makes pip take this torch, rather than the default index's."""
        option = "--extra-index-url" if self.kind is SourceKind.INDEX else "--find-links"
        place = [option, split_credentials(self.location)[0]] if self.location else []
        return redact(shlex.join([self.requirement, *place]))

    @property
    def with_detour(self) -> str:
        return f"{self} ({self.detour})" if self.detour else str(self)

    def __str__(self) -> str:
        return f"the {self.kind} {redact(self.location)}".rstrip()


class UnavailableError(BuildError):
    """No source has that build. It is `certain` if every source that was meant to answer did.

    `instead` is the variant that the default index has of that release, if that was asked.
    """

    def __init__(
        self, torch: TorchBuild, cause: str, *, certain: bool = True, instead: str | None = None
    ) -> None:
        problem = f"torch {torch} is on no index that is configured"
        if not certain:
            problem = f"torch {torch} is on no index that can be reached"
        super().__init__(problem, cause=cause, fix=OTHER_SOURCES)
        self.torch, self.certain, self.instead = torch, certain, instead


class WrongVariantError(UnavailableError):
    """Only installing it has shown that the source's build is another."""

    def __init__(self, source: Source, found: TorchBuild | None) -> None:
        is_default = source.kind is SourceKind.DEFAULT_INDEX
        instead = str(found.variant) if found and is_default else None
        super().__init__(source.torch, source.detour, instead=instead)
        self.problem = (
            f"this cell needs torch {source.torch}, but {source} gave {found or 'no torch'}"
        )
        self.args = (self.problem,)


def exactly(name: str, version: str) -> str:
    """A requirement on one build. `==2.13.0` would admit every local version, and so variant."""
    return f"{name}=={version}" if "+" in version else f"{name}==={version}"


def find_listed(
    torch: TorchBuild, platform: Platform, python: str | None, client: IndexClient
) -> Source:
    """Find a build in a wheelhouse, or else on its variant's index.

    Raises UnavailableError if that index lacks it. If there is no index to believe, it raises
    UnreachableError, and the default index is the place to look, unless that is an OutageError.
    """
    for house in client.settings.wheelhouses:
        wheel = _match(client.reachable(house, "torch"), torch, platform, python)
        # A wheel without a label is PyPI's, and only its contents tell its variant.
        if wheel and (wheel.version.local or (wheel.path and build_of_wheel(wheel.path) == torch)):
            return Source(SourceKind.WHEELHOUSE, torch, str(wheel.version), house, wheel)
    if not (indexes := client.settings.indexes_for(torch)):
        chosen_by = (
            "TORCHWHEEL_TORCH_INDEX" if client.settings.is_torch_index_set else "`torch-index`"
        )
        raise UnreachableError(f"{chosen_by} is pypi")
    for index in indexes[:-1]:
        try:
            return _on_index(index, torch, platform, python, client)
        except OutageError:
            raise
        except (UnavailableError, UnreachableError):
            continue
    return _on_index(indexes[-1], torch, platform, python, client)


def _on_index(
    index: str, torch: TorchBuild, platform: Platform, python: str | None, client: IndexClient
) -> Source:
    try:
        wheels = client.wheels(f"{index}/torch/", "torch")
    except OutageError as error:
        raise error.at(index) from None
    except UnreachableError as error:
        raise UnreachableError(f"{redact(index)} cannot be reached: {error.problem}") from None
    if wheel := _match(wheels, torch, platform, python):
        return Source(SourceKind.INDEX, torch, str(wheel.version), index, wheel)

    namesakes = [wheel for wheel in wheels if wheel.release == torch.release]
    others = sorted({str(w.version) for w in namesakes if platform.installs(w.tags, python)})
    newest = sorted({wheel.version for wheel in wheels})[-3:]
    holds = f"lacks that release; its newest are: {', '.join(map(str, newest)) or 'none'}"
    if others:
        holds = f"has that release only as {', '.join(others)}"
    elif namesakes:
        holds = f"has that release, but not for Python {python} on this platform"
    raise UnavailableError(torch, f"the index {redact(index)} {holds}")


def _match(
    wheels: list[ListedWheel], torch: TorchBuild, platform: Platform, python: str | None
) -> ListedWheel | None:
    return by_release(wheels, torch.variant, platform, python).get(torch.release)
