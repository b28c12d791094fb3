"""The systems that wheels run on, and the Pythons on them."""

import functools
import platform
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, replace

from packaging import tags
from packaging.requirements import Requirement

_IS_FREE_THREADED = sysconfig.get_config_var("Py_GIL_DISABLED")
RUNNING_PYTHON = f"3.{sys.version_info.minor}{'t' if _IS_FREE_THREADED else ''}"


@dataclass(frozen=True)
class Platform:
    """Linux with glibc, on one processor. A Python is named as in `3.12` or `3.14t`."""

    machine: str
    conda_subdir: str = ""  # empty where the managed toolchain does not reach
    elf_machine: int = 0
    loader: str = ""
    glibc: str = "2.28"  # the oldest that a managed build serves
    is_host: bool = False

    @classmethod
    def named(cls, machine: str) -> "Platform":
        """One of `PLATFORMS`, as the host if this machine is one."""
        known, here = next(it for it in PLATFORMS if it.machine == machine), host()
        return here if here.conda_subdir == known.conda_subdir else known

    @property
    def manylinux_tag(self) -> str:
        return f"manylinux_{self.glibc.replace('.', '_')}_{self.machine}"

    @property
    def triplet(self) -> str:
        """As conda-forge names its compilers and their sysroot."""
        return f"{self.machine}-conda-linux-gnu"

    @property
    def is_newer_than_host(self) -> bool:
        """Whether this machine's own glibc is too old to load what is built for the platform."""
        return self.is_host and self.manylinux_tag not in _host_tags()

    def has_tag(self, tag: tags.Tag) -> bool:
        """Whether some system of this platform takes the tag. The host knows its own glibc."""
        if tag.platform == "any" or (self.conda_subdir and tag.platform == self.manylinux_tag):
            return True
        if self.is_host:
            return tag.platform in _host_tags()
        is_linux = tag.platform.startswith(("linux", "manylinux"))
        return is_linux and tag.platform.endswith(self.machine)

    def installs(self, wheel_tags: Iterable[tags.Tag], python: str | None) -> bool:
        """With no `python`, any will do."""
        own = {(tag.interpreter, tag.abi) for tag in wheel_tags if self.has_tag(tag)}
        return bool(own & _interpreters(python) if python else own)

    def needs(self, requirement: Requirement, python: str, extra: str = "") -> bool:
        """Whether a requirement's marker holds there, whatever this machine is."""
        version = python.removesuffix("t")
        environment = {
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": self.machine,
            "platform_release": "0",
            "platform_version": "",
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
            "python_version": version,
            "python_full_version": f"{version}.99",
            "implementation_version": f"{version}.99",
            "extra": extra,
        }
        return requirement.marker is None or requirement.marker.evaluate(environment)


X86_64 = Platform("x86_64", "linux-64", 62, "ld-linux-x86-64.so.2")
AARCH64 = Platform("aarch64", "linux-aarch64", 183, "ld-linux-aarch64.so.1")
PLATFORMS = (X86_64, AARCH64)
# The one that the shipped facts and export tables describe. PyPI's torch for others can differ.
REFERENCE = X86_64
ANY_LINUX = Platform("")


def host() -> Platform:
    machine = platform.machine()
    has_glibc = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
    known = (each for each in PLATFORMS if has_glibc and each.machine == machine)
    return replace(next(known, Platform(machine)), is_host=True)


def host_in_words() -> str:
    libc = " without glibc" if sys.platform == "linux" and not platform.libc_ver()[0] else ""
    return f"{platform.system()} {platform.machine()}{libc}"


@functools.cache
def _host_tags() -> frozenset[str]:
    return frozenset(tags.platform_tags())


@functools.cache
def _interpreters(python: str) -> set[tuple[str, str]]:
    """The interpreter and ABI of each tag that a CPython accepts."""
    version = tuple(map(int, python.removesuffix("t").split(".")))
    abi = f"cp{python.replace('.', '')}"
    own = tags.cpython_tags(version, [abi], ["any"])
    others = tags.compatible_tags(version, abi.removesuffix("t"), ["any"])
    return {(tag.interpreter, tag.abi) for tag in (*own, *others)}
