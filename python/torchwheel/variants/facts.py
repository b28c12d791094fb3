"""Access to `facts.toml`."""

import enum
import functools
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from packaging.version import Version

from torchwheel.variants.library_names import as_on_linux


@functools.cache
def _tables() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("facts.toml").read_text(encoding="utf-8"))


def table(name: str) -> dict[str, Any]:
    return _tables()[name]


def companions() -> set[str]:
    return set(table("packages")["companions"])


def is_gpu_runtime(package: str) -> bool:
    """`package` is a normalised name."""
    return any(fnmatchcase(package, pattern) for pattern in table("packages")["gpu-runtime"])


def index_only(family: str) -> list[str]:
    """Patterns of the packages that a torch of that family needs from its own index."""
    return list(table("index-only").get(family, ()))


def is_part_of_torch(package: str) -> bool:
    """Of the packages that torch requires, those that are built along with it or its GPU's."""
    endings = ("triton", "triton-rocm", "triton-xpu", "cuda-bindings")
    return is_gpu_runtime(package) or package.endswith(endings)


def for_version(name: str, version: Version) -> Any:  # noqa: ANN401
    """Look up a table whose keys are the versions from which each value holds."""
    return from_version_on(table(name), version)


def from_version_on(rows: dict[str, Any], version: Version) -> Any:  # noqa: ANN401
    known = sorted(rows, key=Version)
    return rows[next((key for key in reversed(known) if Version(key) <= version), known[0])]


class Provider(enum.Enum):
    """Who provides a shared library at run time."""

    TORCH = "torch"
    GPU_RUNTIME = "gpu-runtime"
    DRIVER = "driver"
    OPENMP = "openmp"

    @property
    def patterns(self) -> list[str]:
        others = (it for own in table("libraries-of").values() for it in own.get(self.value, ()))
        return [*table("libraries")[self.value], *others]

    def provides(self, library: str) -> bool:
        return _matches(library, self.patterns)


@functools.cache
def family_of_library(library: str) -> str | None:
    """`rocm` or `xpu`, for one that only that accelerator has."""
    for family, own in table("libraries-of").items():
        if any(_matches(library, own.get(provider.value, ())) for provider in Provider):
            return family
    return None


def also_brought(family: str) -> list[str]:
    """Patterns of libraries of general use that come with a torch of that family."""
    return list(table("libraries-of").get(family, {}).get("also", ()))


def _matches(library: str, patterns: Iterable[str]) -> bool:
    library = as_on_linux(library)
    # Compiling every pattern would take a fortieth of a small audit.
    likely = (it for it in patterns if library.startswith(it.partition("*")[0]))
    return any(fnmatchcase(library, pattern) for pattern in likely)
