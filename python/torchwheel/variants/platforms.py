"""The systems that wheels run on, and the Pythons on them."""

import enum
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


class System(enum.StrEnum):
    """An operating system. Wheels are built only for Linux, and audited for all three."""

    LINUX = "Linux"
    WINDOWS = "Windows"
    MACOS = "macOS"


# Their os_name, sys_platform and platform_system, and the oldest platform_release that torch needs.
_MARKERS = {
    System.LINUX: ("posix", "linux", "Linux", "0"),
    System.WINDOWS: ("nt", "win32", "Windows", "10"),
    System.MACOS: ("posix", "darwin", "Darwin", "20.0.0"),
}


@dataclass(frozen=True)
class Platform:
    """A system on one processor; Linux has glibc. A Python is named as in `3.12` or `3.14t`."""

    machine: str
    conda_subdir: str = ""  # empty where the managed toolchain does not reach
    elf_machine: int = 0
    loader: str = ""
    glibc: str = "2.28"  # the oldest that a managed build serves
    is_host: bool = False
    system: System = System.LINUX

    @classmethod
    def named(cls, machine: str) -> "Platform":
        """One of `PLATFORMS`, as the host if this machine is one."""
        known, here = next(it for it in PLATFORMS if it.machine == machine), host()
        return here if here.conda_subdir == known.conda_subdir else known

    @functools.cached_property
    def name(self) -> str:
        """Such as `linux-aarch64` or `windows-amd64`. It is the same for the host."""
        return f"{self.system}-{self.machine}".lower()

    @property
    def in_words(self) -> str:
        return f"{self.system} on {self.machine}"

    @property
    def module_suffix(self) -> str:
        """How the name of a module for one Python ends."""
        others = {System.WINDOWS: f"-win_{self.machine.lower()}.pyd", System.MACOS: "-darwin.so"}
        return others.get(self.system, f"-{self.machine}-linux-gnu.so")

    @property
    def uv_name(self) -> str:
        """As uv's `--python-platform` takes it."""
        machine = {"AMD64": "x86_64", "ARM64": "aarch64", "arm64": "aarch64"}
        systems = {System.WINDOWS: "pc-windows-msvc", System.MACOS: "apple-darwin"}
        system = systems.get(self.system, f"manylinux_{self.glibc.replace('.', '_')}")
        return f"{machine.get(self.machine, self.machine)}-{system}"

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
        if self.system is System.WINDOWS:
            return tag.platform == f"win_{self.machine.lower()}"
        if self.system is System.MACOS:
            fitting = (f"_{self.machine}", "_universal2")
            return tag.platform.startswith("macosx_") and tag.platform.endswith(fitting)
        is_linux = tag.platform.startswith(("linux", "manylinux"))
        return is_linux and tag.platform.endswith(self.machine)

    def installs(self, wheel_tags: Iterable[tags.Tag], python: str | None) -> bool:
        """With no `python`, any will do."""
        own = {(tag.interpreter, tag.abi) for tag in wheel_tags if self.has_tag(tag)}
        return bool(own & _interpreters(python) if python else own)

    def needs(self, requirement: Requirement, python: str, extra: str = "") -> bool:
        """Whether a requirement's marker holds there, whatever this machine is."""
        version = python.removesuffix("t")
        os_name, sys_platform, system, release = _MARKERS[self.system]
        environment = {
            "os_name": os_name,
            "sys_platform": sys_platform,
            "platform_system": system,
            "platform_machine": self.machine,
            "platform_release": release,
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
# The one that the shipped facts describe. PyPI's torch for others can differ.
REFERENCE = X86_64
ANY_LINUX = Platform("")
WINDOWS = Platform("AMD64", system=System.WINDOWS)
MACOS = Platform("arm64", system=System.MACOS)
INTEL_MACOS = Platform("x86_64", system=System.MACOS)  # torch's last release for it is 2.2.2
# Those whose wheels the audit reads. A wheel for several is read for the first.
AUDITED = (*PLATFORMS, WINDOWS, MACOS, INTEL_MACOS)


def audited_for(wheel_tags: Iterable[tags.Tag]) -> list[Platform]:
    """Those of `AUDITED` that install such a wheel."""
    wheel_tags = list(wheel_tags)
    return [each for each in AUDITED if each.installs(wheel_tags, None)]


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
