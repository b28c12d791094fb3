"""The index's memory of each file that it ever held, so that no name is used for other bytes."""

import functools
import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path, PurePosixPath
from typing import Self

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from torchwheel.audit.gpus import Extent, coverage
from torchwheel.errors import TorchwheelError, UncheckedError, UsageError
from torchwheel.plan.config.values import PYPI
from torchwheel.release.files import machines_of
from torchwheel.system import storage
from torchwheel.variants import TorchBuild, Variant
from torchwheel.variants.names import TARGET_NAME
from torchwheel.wheel.archive import open_archive
from torchwheel.wheel.bundle import Bundle
from torchwheel.wheel.contents import read_contents

FORMAT = 1
FILE_NAME = "torchwheel-index.json"

_Gpus = dict[str, str] | None  # by arch: "native", "ptx" or "partial"; None if not known
_OPTIONAL = {"flavour_of", "bundle"}


@dataclass(frozen=True)
class Entry:
    """One wheel. All but `target` comes from its bytes, so a lost catalog can be made again."""

    target: str
    file: str
    sha256: str
    size: int
    metadata_sha256: str
    summary: str
    requires_python: str
    requires: list[str]
    torch: str | None  # the release that it was compiled against; a parent has none
    gpus: _Gpus
    flavour_of: str = ""  # the variant, if the target is not named for one
    bundle: dict[str, _Gpus] = field(default_factory=dict)  # by build; the rest is of the newest

    @classmethod
    def of(cls, wheel: Path, target: str) -> Self:
        try:
            with open_archive(wheel) as archive:
                metadata, stated = archive.info_file("METADATA"), archive.metadata()
                built = archive.build_info()
            builds = sorted(bundle.builds) if (bundle := Bundle.of(built)) else []
            variant = Variant(target)
            if "flavour" in built or variant == PYPI:
                variant = builds[-1].variant if builds else Variant(built.get("target", target))
            gpus = _gpus(wheel, builds, variant)
            is_compiled = not wheel.name.endswith("-any.whl")
            return cls(
                target=target,
                file=wheel.name,
                sha256=storage.sha256_of(wheel),
                size=wheel.stat().st_size,
                metadata_sha256=hashlib.sha256(metadata).hexdigest(),
                summary=stated.get("summary", ""),
                requires_python=stated.get("requires_python", ""),
                requires=[str(Requirement(text)) for text in stated.get("requires_dist", [])],
                torch=built.get("torch") if is_compiled else None,
                gpus=gpus[-1],
                flavour_of="" if variant.name == target else variant.name,
                bundle=dict(zip(map(str, builds), gpus, strict=False)),
            )
        except (ValueError, TorchwheelError) as error:
            problem = f"{wheel} cannot be read as a wheel"
            raise UsageError(problem, cause=str(error), fix="move it elsewhere") from None

    @functools.cached_property
    def project(self) -> str:
        return parse_wheel_filename(self.file)[0]

    @functools.cached_property
    def version(self) -> Version:
        return parse_wheel_filename(self.file)[1]

    @property
    def platforms(self) -> frozenset[str]:
        """Empty for a pure wheel."""
        return machines_of(self.file) - {"any"}

    @property
    def variant(self) -> Variant:
        return Variant(self.flavour_of or self.target)

    @property
    def builds(self) -> list[Self]:
        """For each release of a bundle, the entry that a wheel of its own would have."""
        torches = {TorchBuild.parse(name): gpus for name, gpus in self.bundle.items()}
        return [
            replace(self, torch=str(it.release), flavour_of=it.variant.name, gpus=gpus)
            for it, gpus in torches.items()
        ] or [self]

    @property
    def place(self) -> PurePosixPath:
        return place_of(self.target, self.file)


def is_target(name: str) -> bool:
    """Whether it could name one. It becomes the name of a folder."""
    return re.fullmatch(TARGET_NAME, name) is not None


def place_of(target: str, file: str) -> PurePosixPath:
    """Where a wheel lies in the index."""
    return PurePosixPath(target, parse_wheel_filename(file)[0], file)


def read_catalog(folder: Path) -> dict[PurePosixPath, Entry]:
    path = folder / FILE_NAME
    if not path.exists():
        return {}
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            raise UsageError(
                f"{path} has format {data['format']}, and this torchwheel knows up to {FORMAT}",
                fix="upgrade torchwheel",
            )
        names = {key.name for key in fields(Entry)}
        entries = [
            Entry(**{name: item[name] for name in names & {*item}}) for item in data["files"]
        ]
        builds = (build for entry in entries for build in entry.builds)
        if all(is_target(it.target) and it.variant.is_supported for it in builds):
            return {entry.place: entry for entry in entries}
        cause = "it names an unknown target"
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"{type(error).__name__}: {error}"
    fix = "restore it, or delete it to have it made again from the wheels in the index"
    raise UsageError(f"{path} is damaged", cause=cause, fix=fix)


def catalog_text(entries: Iterable[Entry]) -> str:
    files = [asdict(entry) for entry in sorted(entries, key=lambda entry: entry.place)]
    files = [{k: v for k, v in file.items() if v or k not in _OPTIONAL} for file in files]
    return json.dumps({"format": FORMAT, "files": files}, indent=1) + "\n"


def _gpus(wheel: Path, builds: Sequence[TorchBuild], variant: Variant) -> list[_Gpus]:
    """For each build of a bundle, or for the wheel: by its code, not the archs that were asked."""
    variants = [build.variant for build in builds] or [variant]
    if not any(it.accelerator.has_gpu for it in variants):
        return [{} for _ in variants]
    try:
        whole = read_contents(wheel)
    except UncheckedError:  # a platform that the audit does not know
        return [None for _ in variants]
    return [
        {str(gpu.arch): gpu.extent for gpu in coverage(it) if gpu.extent is not Extent.NONE}
        for it in [*map(whole.for_torch, builds)] or [whole]
    ]
