"""Every rule's name, severity and remedy. Light to import, as `waive` is checked here."""

import enum
from collections.abc import Iterable
from typing import Self

from torchwheel.errors import suggest


class Severity(enum.StrEnum):
    """Only an error fails a wheel."""

    ERROR = "error"
    WARNING = "warning"
    WAIVED = "waived"


class Rule(enum.StrEnum):
    """The values are promised: projects waive by them, and scripts read them."""

    severity: Severity
    fix: str

    def __new__(cls, name: str, severity: str = "", fix: str = "") -> Self:
        """The defaults are for type checkers, which take `Rule(name)` for a call to this."""
        rule = str.__new__(cls, name)
        rule._value_, rule.severity, rule.fix = name, Severity(severity), fix
        return rule

    TORCH_SYMBOL = "torch-symbol", "error", "require a torch that has them, or build for this one"
    TORCH_LIBRARY = "torch-library", "error", "require a torch that brings it, or link statically"
    TORCH_FOLDER = "torch-folder", "error", "add a folder for that release, or stop admitting it"
    TORCH_UNKNOWN = (
        "torch-unknown", "warning",
        "give --torch that build's name, its wheel, or a venv that has it",
    )  # fmt: skip
    TORCH_REQUIREMENT = "torch-requirement", "error", "add torch to the project's dependencies"
    CLASSIC_ABI_RANGE = (
        "classic-abi-range", "error",
        "pin the release that it was compiled against, or port it to the stable ABI",
    )  # fmt: skip
    STRING_ABI = (
        "string-abi", "error",
        "take _GLIBCXX_USE_CXX11_ABI from torch.compiled_with_cxx11_abi()",
    )  # fmt: skip
    STABLE_ABI_FLOOR = (
        "stable-abi-floor", "error",
        "raise the floor, or define TORCH_TARGET_VERSION as it for every source file",
    )  # fmt: skip
    CUDA_MAJOR = (
        "cuda-major", "error",
        "build with that torch's CUDA, link statically, or name the variant in the wheel's name",
    )  # fmt: skip
    CUDA_IN_CPU_WHEEL = "cuda-in-cpu-wheel", "error", "build it against a CPU torch, without CUDA"
    NO_DEVICE_CODE = (
        "no-device-code", "error",
        "have the build compile its .cu files on a machine without a GPU as well",
    )  # fmt: skip
    MISSING_ARCH = (
        "missing-arch", "error",
        "compile every .cu file for TORCH_CUDA_ARCH_LIST, or take the arch out of `archs`",
    )  # fmt: skip
    PTX_ONLY_ARCH = "ptx-only-arch", "error", "compile with code=sm_XX, not only code=compute_XX"
    PLATFORM_TAG = (
        "platform-tag", "error",
        "build against an older sysroot, or let `auditwheel repair` choose the tag",
    )  # fmt: skip
    BORROWED_LIBSTDCXX = (
        "borrowed-libstdcxx", "warning",
        "put libstdc++ before torch on the link line",
    )  # fmt: skip
    MISSING_LIBRARY = (
        "missing-library", "error",
        "vendor it, link it statically, or drop it; an extension never links libpython",
    )  # fmt: skip
    DEPENDENCY_LIBRARY = (
        "dependency-library", "warning",
        "see that it is installed, and found or loaded before this library is",
    )  # fmt: skip
    DRIVER_LINKED = (
        "driver-linked", "warning",
        "get the driver's functions from cudaGetDriverEntryPoint",
    )  # fmt: skip
    UNDEFINED_SYMBOL = (
        "undefined-symbol", "error",
        "compile the file that defines it, or link the library that does",
    )  # fmt: skip
    VENDORED_RUNTIME = (
        "vendored-runtime", "error",
        "leave it out; for `auditwheel repair`, pass --exclude",
    )  # fmt: skip
    BUILDER_RPATH = "builder-rpath", "warning", "keep only the entries that start with $ORIGIN"
    SIBLING_RPATH = (
        "sibling-rpath", "error",
        "add an RPATH from $ORIGIN; waive this if the package always loads that library first",
    )  # fmt: skip
    PYTHON_TAG = "python-tag", "error", "tag the wheel for the one Python that it was built for"
    EXECUTABLE_STACK = "executable-stack", "error", "link with -Wl,-z,noexecstack"
    MISALIGNED_SEGMENT = (
        "misaligned-segment", "error",
        "use a current patchelf, and strip before patching, not after",
    )  # fmt: skip
    METADATA_MISMATCH = (
        "metadata-mismatch", "error",
        "set the name, version and tags in the build, not by renaming the file",
    )  # fmt: skip
    RECORD = "record", "error", "after changing a wheel, pack it with `wheel pack`"
    DUPLICATE_MEMBER = (
        "duplicate-member",
        "error",
        "pack the wheel anew, instead of appending to it",
    )
    UNSAFE_PATH = "unsafe-path", "error", "do not install it; pack it anew with relative paths"
    NO_PACKAGE = (
        "no-package", "error",
        "name the package for the backend; for scikit-build-core, in wheel.packages",
    )  # fmt: skip
    NO_BINARY = (
        "no-binary", "error",
        "install the library into the package; in CMake: install(TARGETS ... DESTINATION)",
    )  # fmt: skip


def parse_rules(names: Iterable[str]) -> tuple[Rule, ...]:
    """Raises ValueError with advice."""
    known = {rule.value: rule for rule in Rule}
    rules = []
    for name in names:
        if name not in known:
            raise ValueError(f"{name!r} is not an audit rule; {suggest(name, known)}")
        rules.append(known[name])
    return tuple(rules)
