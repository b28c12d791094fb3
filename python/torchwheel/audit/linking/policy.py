"""What a wheel may expect of the system. For Linux, that is in auditwheel's own policy file."""

import functools
import importlib.resources
import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchwheel.variants import PLATFORMS, Platform
from torchwheel.variants.platforms import System
from torchwheel.wheel.native import Needed


@dataclass(frozen=True)
class Policy:
    """`versions` has the allowed versions of each family, such as GLIBCXX."""

    tag: str
    glibc: tuple[int, ...]
    versions: dict[str, list[str]]

    def allows(self, needed: Needed) -> bool:
        family, _, version = needed.version.partition("_")
        if family == "GLIBC" and re.fullmatch(r"\d{1,3}(\.\d{1,3})+", version):
            return tuple(map(int, version.split(".")))[:2] <= self.glibc
        is_governed = needed.library in system_libraries() and family in self.versions
        return not is_governed or version in self.versions[family]


@functools.cache
def _policies() -> list[dict[str, Any]]:
    file = importlib.resources.files("auditwheel") / "policy" / "manylinux-policy.json"
    return [policy for policy in json.loads(file.read_bytes()) if policy["name"] != "linux"]


@functools.cache
def system_libraries() -> frozenset[str]:
    allowed = frozenset(name for policy in _policies() for name in policy["lib_whitelist"])
    return allowed | {platform.loader for platform in PLATFORMS}


def is_of_system(library: str, system: System) -> bool:
    """Whether every machine that can import torch has it. Python's own DLL counts as such."""
    if system is System.LINUX:
        return library in system_libraries()
    if system is System.MACOS:
        return library.startswith(("/usr/lib/", "/System/Library/", "@rpath/libswift"))
    return _windows_libraries().fullmatch(library) is not None


@functools.cache
def _windows_libraries() -> re.Pattern[str]:
    file = Path(__file__).parents[1] / "data" / "windows-libraries.toml"
    groups = tomllib.loads(file.read_text(encoding="utf-8")).values()
    return re.compile(rf"({'|'.join(name for it in groups for name in it.split())})\.(dll|drv)")


def policy_of(tag: str, platform: Platform) -> Policy | None:
    """None for a tag that promises nothing, such as `linux_x86_64`."""
    name = tag.removesuffix(f"_{platform.machine}")
    name = next((policy["name"] for policy in _policies() if name in policy["aliases"]), name)
    if not (glibc := _glibc(name)):
        return None
    # auditwheel has no policy for a glibc that no distribution kept, so take the one before.
    known = [policy for policy in _policies() if platform.machine in policy["symbol_versions"]]
    older = [policy for policy in known if _glibc(policy["name"]) <= glibc]
    nearest = max(older or known[:1], key=lambda policy: _glibc(policy["name"]))
    return Policy(tag, glibc, nearest["symbol_versions"][platform.machine])


def _glibc(name: str) -> tuple[int, ...]:
    numbers = re.fullmatch(r"manylinux_(\d+)_(\d+)", name)
    return tuple(map(int, numbers.groups())) if numbers else ()
