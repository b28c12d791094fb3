"""Access to `tables.toml`."""

import functools
import re
from pathlib import Path
from typing import Any

from packaging.version import Version

from torchwheel.system import read_toml


@functools.cache
def _tables() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("tables.toml"))


def table(name: str) -> dict[str, Any]:
    return dict(_tables()[name])


@functools.cache
def matches(name: str, key: str, text: str) -> bool:
    """Whether one of the patterns in a row matches all of `text`, in any case."""
    return any(re.fullmatch(pattern, text, re.IGNORECASE) for pattern in _tables()[name][key])


def for_version(name: str, version: Version) -> Any:  # noqa: ANN401
    """The last row whose key is not above `version`, or None."""
    reached = [value for key, value in table(name).items() if Version(key) <= version]
    return reached[-1] if reached else None
