"""The grammar of variants, such as `cpu` and `cu130`, and of builds, such as `2.13.0+cu130`."""

import functools
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.variants import facts
from torchwheel.variants.accelerator import Accelerator
from torchwheel.variants.cuda import Cuda
from torchwheel.variants.rocm import Rocm
from torchwheel.variants.xpu import Xpu

ACCELERATORS: tuple[type[Accelerator], ...] = (Accelerator, Cuda, Rocm, Xpu)

FAMILIES = "|".join(kind.family for kind in ACCELERATORS)
PATTERN = "|".join(kind.pattern for kind in ACCELERATORS)
LABEL = "|".join(kind.label for kind in ACCELERATORS)
TARGET_NAME = r"[a-z0-9]+(?:[-_.][a-z0-9]+)*"  # a variant, or a flavour of one


class _Unknown(Accelerator):
    """That of a torch whose label names none that torchwheel knows, such as `2.13.0+npu`."""

    has_gpu = True

    def is_served_by(self, _torchs: Accelerator) -> bool:
        return False


@dataclass(frozen=True, order=True)
class Variant:
    """A variant of torch, named as its index is."""

    name: str

    @classmethod
    def of_wheel(cls, name: str, local_version: str) -> Self | None:
        """The variant that a wheel is labelled with, as in `1.0+cu12torch2.9` or `ops-cuda12x`."""
        found = re.search(LABEL, local_version) or re.search(f"(?<=-)({LABEL})$", name)
        return cls(cls(found[0]).accelerator.variant_name) if found else None

    @classmethod
    def of_requirements(cls, versions: Mapping[str, str]) -> Self | None:
        """The variant that torch's requirements give away before it is downloaded, if they do."""
        for kind, name in itertools.product(ACCELERATORS, sorted(versions)):
            if re.fullmatch(kind.runtime_package, name):
                return cls(kind.parse(versions[name]).variant_name)
        return None

    @property
    def is_supported(self) -> bool:
        return re.fullmatch(PATTERN, self.name) is not None

    @property
    def is_partial(self) -> bool:
        """Whether it only narrows the variants down, as `cu12` does."""
        return not self.is_supported and re.fullmatch(LABEL, self.name) is not None

    @functools.cached_property
    def accelerator(self) -> Accelerator:
        kinds = (kind for kind in ACCELERATORS if re.fullmatch(kind.label, self.name))
        return next(kinds, _Unknown).parse(self.name)

    def __str__(self) -> str:
        return self.name


CPU = Variant("cpu")


@dataclass(frozen=True, order=True)
class TorchBuild:
    """One release of torch, or of a companion, in one variant."""

    release: Version
    variant: Variant

    @classmethod
    def parse(cls, text: str) -> Self:
        release, _, variant = text.partition("+")
        return cls(Version(release), Variant(variant))

    @classmethod
    def of_version_file(cls, text: str, default: Variant | None = CPU) -> Self | None:
        """From a package's `version.py`. Its metadata cannot tell: PyPI strips the local part."""
        assignment = r"""(?m)^(\w+)\s*(?::[^=\n]+)?=\s*['"]([^'"\n]+)['"]"""
        values = dict(re.findall(assignment, text))
        release, _, local = values.get("__version__", "").partition("+")
        variant, label = default, Variant.of_wheel("", local) or CPU
        if kind := next((kind for kind in ACCELERATORS if kind.version_variable in values), None):
            variant = Variant(kind.of_torch(values, label.accelerator).variant_name)
        elif Variant(local).is_supported:
            denial = rf"(?m)^{label.accelerator.version_variable}\s*(:[^=\n]+)?=\s*None\b"
            variant = CPU if re.search(denial, text) else label
        return cls(Version(release), variant) if release and variant else None

    def __str__(self) -> str:
        return f"{self.release}+{self.variant}"


def plain_name(distribution: str, built_for: Variant | None = None) -> str:
    """A distribution's name without an ending such as `-cpu`, `-cu130` or `-rocm7.1`.

    Plugins such as `torchcodec-xpu` own their ending, so only a build for that GPU drops it.
    """
    own = built_for.accelerator if built_for else None
    kinds = (it for it in ACCELERATORS if not (own and it.is_apart) or isinstance(own, it))
    endings = "|".join(kind.pattern for kind in kinds)
    anyhow = endings.replace(r"\.", "[-_.]")  # to a name, the three are one
    return re.sub(rf"[-_.]({anyhow})$", "", distribution, flags=re.IGNORECASE)


def same_project(one: str, other: str) -> bool:
    """Whether two distributions are at most variants of each other."""
    return plain_name(canonicalize_name(one)) == plain_name(canonicalize_name(other))


def variant_advice(mistyped: str) -> str:
    """From the version in it. A major alone fits several variants, so those are listed."""
    if re.match(r"(?i)rocm|hip|amd", mistyped):
        meant = Variant(Rocm.parse(mistyped).variant_name)
        example = "write rocm and its release as PyTorch's index does, such as rocm7.1"
        return f"did you mean {meant.name!r}?" if meant.is_supported else example
    if re.match(r"(?i)xpu|sycl|intel|oneapi", mistyped):
        return "did you mean 'xpu'?"
    found = re.fullmatch(
        r"(?:cu(?:da)?)?\D?(1\d)(?:[-_.]?(\d+)(?:[-_.]\d+)*|\.?x)?", mistyped.lower()
    )
    if found and found[2]:
        guesses = (Variant(f"cu{found[1]}{minor}") for minor in (found[2], found[2][0]))
        return f"did you mean {next(it for it in guesses if it.is_supported).name!r}?"
    known = sorted({*facts.table("pypi-variant").values()})
    if found and (alike := [name for name in known if name.startswith(f"cu{found[1]}")]):
        return f"add the minor release: choose from {', '.join(alike)}"
    return "write cpu, or cu and the digits of the CUDA version, such as cu130; or rocm7.1, or xpu"
