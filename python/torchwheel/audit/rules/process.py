"""What loading a library does to the process, and to the runtimes that torch has there."""

import re
from collections.abc import Iterator

from torchwheel.audit.linking import symbols
from torchwheel.audit.linking.gaps import Verdict
from torchwheel.audit.subject import AuditedWheel
from torchwheel.audit.torches import Torch
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, warning
from torchwheel.variants import Provider
from torchwheel.variants.library_names import as_on_linux
from torchwheel.variants.platforms import System
from torchwheel.wheel.contents import Binary
from torchwheel.wheel.native import as_exported
from torchwheel.wording import counted

# Of the 1,664 bytes that glibc sets aside for all the libraries that are opened later, torch's
# libgomp takes over a hundred. From the second figure on, little is left for other packages.
_STATIC_TLS, _OPTIONAL_TLS = 1536, 512
_OF_LIBSTDCXX_ITSELF = "_ZNSt6locale7classicEv"
_OPENMP = re.compile(r"lib(gomp|omp|iomp5|iomp5md|omp140\.x86_64)\.so")


def _name(binary: Binary) -> str:
    return as_on_linux(symbols.unhashed(binary.native.soname or binary.path.name))


def vendored(wheel: AuditedWheel) -> Iterator[Finding]:
    for binary in wheel.contents.libraries if wheel.contents.name != "torch" else ():
        if Provider.TORCH.provides(_name(binary)):
            message = (
                "is a copy of torch, whose operators and allocators would clash with the user's"
            )
            yield finding("vendored-runtime", binary.member, message)
        elif Provider.DRIVER.provides(_name(binary)):
            message = "is a copy of the driver, which has to match the user's kernel module"
            yield finding("vendored-runtime", binary.member, message)
        elif _OPENMP.match(_name(binary)) and wheel.is_torchs:
            yield _second_openmp(wheel, binary)


def _second_openmp(wheel: AuditedWheel, runtime: Binary) -> Finding:
    users = [scope.binary for scope in wheel.scopes if runtime in scope.brings - {scope.binary}]
    used = {
        name
        for user in users
        for name in user.native.imports
        if as_exported(name) in runtime.native.exports
    }
    bound = {
        build: {name for name in used if not _answers(torch, runtime, name)}
        for build, torch in wheel.torches.items()
    }
    if builds := [build for build, names in bound.items() if names]:
        message = "is a second OpenMP runtime, which would run beside that of torch "
        message += wheel.spell(builds)
        details = sorted(set().union(*bound.values()))
        is_apart = all(_keeps_apart(wheel.torches[build], runtime) for build in builds)
        report = warning if is_apart else finding
        return report("vendored-runtime", runtime.member, message, details, builds)
    unused = ", though unused once torch is imported" if bound else ""
    return warning("vendored-runtime", runtime.member, f"is a second OpenMP runtime{unused}")


def _answers(torch: Torch, runtime: Binary, symbol: str) -> bool:
    """Whether torch's runtime gets a call that was meant for the wheel's."""
    if runtime.loaded_as in torch.by_name:  # one of that name is loaded already
        return True
    comes_first = torch.global_scope if torch.platform.system is System.LINUX else ()
    return any(symbol in library.exports for library in comes_first)


def _keeps_apart(torch: Torch, runtime: Binary) -> bool:
    """GNU's runtime gets along with another, at the cost of more threads, if it gets every call.

    It does where torch's is not in the global scope, as on aarch64.
    """
    is_global = any(Provider.OPENMP.provides(library.name) for library in torch.global_scope)
    return Provider.OPENMP.provides(_name(runtime)) and not is_global


def second_libstdcxx(wheel: AuditedWheel) -> Iterator[Finding]:
    for binary in wheel.contents.libraries:
        if _OF_LIBSTDCXX_ITSELF in binary.elf.exports:
            message = (
                "exports a libstdc++ of its own, which the loader mixes with torch's; "
                "streams and exceptions can then go wrong"
            )
            yield finding("second-libstdcxx", binary.member, message)


def pybind11(wheel: AuditedWheel) -> Iterator[Finding]:
    """Tensors cross all the same, as torch's headers have a converter for them."""
    for scope in wheel.scopes:
        binary, own = scope.binary, scope.binary.native.pybind11
        if not own or not own.checks_python or not any(map(Provider.TORCH.provides, scope.outside)):
            continue
        differing = {
            build: torch.pybind11
            for build, torch in wheel.torches.items()
            if torch.pybind11 and not _are_alike(torch.pybind11, own.internals)
            if binary.serves(build.release)
            if wheel.links[build].verdict is Verdict.LINKS
        }
        if not differing:
            continue
        message = f"has other pybind11 internals than torch {wheel.spell(differing)}, so it cannot"
        details = [
            f"it has {own.internals}",
            *(f"torch has {it}" for it in sorted({*differing.values()})),
        ]
        # An operator's argument gets a type name too, and needs no pybind11.
        is_for_operators = any("getCustomClassType" in name for name in binary.native.imports)
        if own.torch_types and not is_for_operators:
            message += f" take or return {', '.join(own.torch_types)}"
            yield finding("pybind11-internals", binary.member, message, details, differing)
        else:
            message += " take the types that torch binds, other than tensors"
            yield warning("pybind11-internals", binary.member, message, details, differing)


def _are_alike(one: str, other: str) -> bool:
    """Pybind11 2 goes from version 4 to 5 with Python 3.12, and a table is of one Python."""
    return one.replace("_v5_", "_v4_") == other.replace("_v5_", "_v4_")


def fast_math(wheel: AuditedWheel) -> Iterator[Finding]:
    for binary in wheel.contents.libraries:
        if binary.elf.flushes_to_zero:
            message = (
                "was linked with -ffast-math, so loading it makes the whole process flush "
                "subnormal numbers to zero"
            )
            yield finding("fast-math", binary.member, message)


def static_tls(wheel: AuditedWheel) -> Iterator[Finding]:
    for scope in wheel.scopes:
        # An allocator is there to be preloaded, and at start-up there is no limit.
        if scope.binary in wheel.needed or "malloc" in scope.binary.elf.exports:
            continue
        sizes = {it.member: it.elf.static_tls for it in scope.brings if it.elf.static_tls}
        if (size := sum(sizes.values())) > _OPTIONAL_TLS:
            message = (
                f"needs {counted(size, 'byte')} of static TLS for initial-exec variables, and "
                f"beside torch, glibc has about {_STATIC_TLS} for all that a process opens"
            )
            details = [f"{member}: {each}" for member, each in sorted(sizes.items())]
            report = finding if size > _STATIC_TLS else warning
            yield report(
                "static-tls", scope.binary.member, message, details if len(scope.brings) > 1 else ()
            )
