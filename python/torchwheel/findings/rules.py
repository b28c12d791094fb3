"""Each audit rule's name, severity and remedy. Both the audit and the `waive` key use them."""

import enum
from collections.abc import Iterable
from typing import Self

from torchwheel.findings import Finding, Severity
from torchwheel.wording import suggest


class Rule(enum.StrEnum):
    """The values are promised: projects waive by them, and scripts read them."""

    fix: str
    level: str

    def __new__(cls, name: str, fix: str = "", level: str = "error") -> Self:
        rule = str.__new__(cls, name)
        rule._value_, rule.fix, rule.level = name, fix, level
        return rule

    def finding(
        self,
        member: str | None,
        message: str,
        details: Iterable[str] = (),
        torch: Iterable[object] = (),
        severity: Severity | None = None,
    ) -> Finding:
        """`member`, if there is one, is the subject of `message`."""
        message = f"{member} {message}" if member else message
        severity, builds = severity or Severity(self.level), tuple(map(str, torch))
        return Finding(self, None, message, self.fix, severity, (*details,), None, member, builds)

    # fmt: off
    TORCH_SYMBOL = "torch-symbol", "require a torch that has them, or build for this one"
    TORCH_LIBRARY = "torch-library", "require a torch that brings it, or link statically"
    TORCH_FOLDER = "torch-folder", "add a folder for that release, or stop admitting it"
    TORCH_UNKNOWN = (
        "torch-unknown",
        "give --torch that build's name, its wheel, or a venv that has it",
        "warning",
    )
    TORCH_REQUIREMENT = "torch-requirement", "add torch to the project's dependencies"
    CLASSIC_ABI_RANGE = (
        "classic-abi-range",
        "pin the release that it was compiled against, or port it to the stable ABI",
    )
    STRING_ABI = "string-abi", "take _GLIBCXX_USE_CXX11_ABI from torch.compiled_with_cxx11_abi()"
    STABLE_ABI_FLOOR = (
        "stable-abi-floor",
        "raise the floor, or define TORCH_TARGET_VERSION as it for every source file",
    )
    CUDA_MAJOR = (
        "cuda-major",
        "build with that torch's CUDA, link statically, or name the variant in the wheel's name",
    )
    CUDA_IN_CPU_WHEEL = "cuda-in-cpu-wheel", "build it against a CPU torch, without CUDA"
    NO_DEVICE_CODE = (
        "no-device-code", "have the build compile its .cu files on a machine without a GPU as well"
    )
    MISSING_ARCH = (
        "missing-arch",
        "compile every .cu file for TORCH_CUDA_ARCH_LIST, or take the arch out of `archs`",
    )
    PTX_ONLY_ARCH = "ptx-only-arch", "compile with code=sm_XX, not only code=compute_XX"
    PLATFORM_TAG = (
        "platform-tag", "build against an older sysroot, or let `auditwheel repair` choose the tag"
    )
    BORROWED_LIBSTDCXX = (
        "borrowed-libstdcxx", "put libstdc++ before torch on the link line", "warning"
    )
    MISSING_LIBRARY = (
        "missing-library",
        "vendor it, link it statically, or drop it; an extension never links libpython",
    )
    DEPENDENCY_LIBRARY = (
        "dependency-library",
        "see that it is installed, and found or loaded before this library is",
        "warning",
    )
    DRIVER_LINKED = (
        "driver-linked", "get the driver's functions from cudaGetDriverEntryPoint", "warning"
    )
    UNDEFINED_SYMBOL = (
        "undefined-symbol", "compile the file that defines it, or link the library that does"
    )
    VENDORED_RUNTIME = "vendored-runtime", "leave it out; for `auditwheel repair`, pass --exclude"
    BUILDER_RPATH = "builder-rpath", "keep only the entries that start with $ORIGIN", "warning"
    SIBLING_RPATH = (
        "sibling-rpath",
        "add an RPATH from $ORIGIN; waive this if the package always loads that library first",
    )
    PYTHON_TAG = "python-tag", "tag the wheel for the one Python that it was built for"
    EXECUTABLE_STACK = "executable-stack", "link with -Wl,-z,noexecstack"
    MISALIGNED_SEGMENT = (
        "misaligned-segment", "use a current patchelf, and strip before patching, not after"
    )
    METADATA_MISMATCH = (
        "metadata-mismatch", "set the name, version and tags in the build, not by renaming the file"
    )
    RECORD = "record", "after changing a wheel, pack it with `wheel pack`"
    DUPLICATE_MEMBER = "duplicate-member", "pack the wheel anew, instead of appending to it"
    UNSAFE_PATH = "unsafe-path", "do not install it; pack it anew with relative paths"
    NO_PACKAGE = (
        "no-package", "name the package for the backend; for scikit-build-core, in wheel.packages"
    )
    NO_BINARY = (
        "no-binary",
        "install the library into the package; in CMake: install(TARGETS ... DESTINATION)",
    )
    # fmt: on


def parse_rules(names: Iterable[str]) -> tuple[Rule, ...]:
    """Raises ValueError with advice."""
    known = {rule.value: rule for rule in Rule}
    rules = []
    for name in names:
        if name not in known:
            raise ValueError(f"{name!r} is not an audit rule; {suggest(name, known)}")
        rules.append(known[name])
    return tuple(rules)
