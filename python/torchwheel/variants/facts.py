"""Access to `facts.toml`."""

import enum
import functools
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from packaging.version import Version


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


def is_part_of_torch(package: str) -> bool:
    """Of the packages that torch requires, those that are built along with it or its GPU's."""
    return is_gpu_runtime(package) or package.endswith(("triton", "cuda-bindings"))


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
        return list(table("libraries")[self.value])

    def provides(self, library: str) -> bool:
        # Compiling every pattern would take a fortieth of a small audit.
        likely = (it for it in self.patterns if library.startswith(it.partition("*")[0]))
        return any(fnmatchcase(library, pattern) for pattern in likely)
