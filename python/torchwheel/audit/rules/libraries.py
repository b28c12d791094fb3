"""Whether the loader will find everything that is not torch's."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from torchwheel.audit import symbols
from torchwheel.audit.link import Kind
from torchwheel.audit.scopes import is_portable, search_folders
from torchwheel.audit.subject import Case, Finding, count, spell
from torchwheel.audit.table import shipped
from torchwheel.findings.rules import Rule, Severity
from torchwheel.variants.facts import Provider


def missing(case: Case) -> Iterator[Finding]:
    for member, wants in case.wants(Kind.OTHER_LIBRARY).items():
        for name, builds in wants.items():
            if provider := _provider(case, member, name):
                message = f"needs {name}, which is left to {provider}, and was not checked"
                yield Finding(Rule.DEPENDENCY_LIBRARY, member, message)
            elif len(builds) < len(case.gaps) and Provider.OPENMP.provides(name):
                message = f"needs {name}, which torch {spell(builds)} does not bring"
                yield Finding(Rule.MISSING_LIBRARY, member, message, torch=builds)
            else:
                message = f"needs {name}, which is not in the wheel, in torch or on every system"
                yield Finding(Rule.MISSING_LIBRARY, member, message)


def _provider(case: Case, member: str, library: str) -> str | None:
    """A dependency that has the library, is named like it, or is where an RPATH leads."""
    if any(fnmatchcase(library, pattern) for pattern in case.not_vendored):
        return "the user by `no-vendor`"
    binary = next(binary for binary in case.contents.libraries if binary.member == member)
    folders = search_folders(binary, binary.elf.runpath or binary.elf.rpath)
    own = {binary.path.parts[0], "torch", "nvidia"}
    stem = library.removeprefix("lib").partition(".so")[0]
    hints = [stem, *({folder.partition("/")[0] for folder in folders} - own)]
    shipping = shipped().packages_with(library)
    for name in sorted(case.claims.dependencies - {"torch"}):
        is_hinted = any(f"-{hint.replace('_', '-').lower()}-" in f"-{name}-" for hint in hints)
        if is_hinted or name in shipping:
            return f"the dependency {name}"
    return None


def driver(case: Case) -> Iterator[Finding]:
    for member, wants in case.wants(Kind.DRIVER).items():
        message = "links the NVIDIA driver, so it cannot be loaded on a machine without one"
        yield Finding(Rule.DRIVER_LINKED, member, message, list(wants))


def undefined(case: Case) -> Iterator[Finding]:
    for member, wants in case.wants(Kind.OTHER_SYMBOL).items():
        owners = {
            name: next((b.member for b in case.contents.libraries if name in b.elf.exports), None)
            for name in wants
        }
        if nowhere := [symbols.demangle(name) for name, owner in owners.items() if not owner]:
            message = f"uses {count(len(nowhere), 'symbol')} that nothing defines"
            yield Finding(Rule.UNDEFINED_SYMBOL, member, message, nowhere)
        if unlinked := [f"{symbols.demangle(n)}  (in {it})" for n, it in owners.items() if it]:
            message = "works only after a library that it does not link is opened with RTLD_GLOBAL"
            yield Finding(Rule.UNDEFINED_SYMBOL, member, message, unlinked, (), Severity.WARNING)


def borrowed(case: Case) -> Iterator[Finding]:
    for member, wants in case.wants(Kind.BORROWED).items():
        message = (
            f"takes {count(len(wants), 'symbol')} of libstdc++ from torch, which may drop them, "
            "and the platform tag does not cover them"
        )
        yield Finding(Rule.BORROWED_LIBSTDCXX, member, message, [*map(symbols.demangle, wants)])


def vendored(case: Case) -> Iterator[Finding]:
    for binary in case.contents.libraries if case.contents.name != "torch" else ():
        name = symbols.unhashed(binary.elf.soname or binary.path.name)
        if Provider.TORCH.provides(name):
            what = "a copy of torch, whose operators and allocators would clash with the user's"
        elif Provider.DRIVER.provides(name):
            what = "a copy of the driver, which has to match the user's kernel module"
        elif re.match(r"lib(gomp|omp|iomp5)\.so", name):
            what = "a second OpenMP runtime, whose threads would compete with torch's"
        else:
            continue
        yield Finding(Rule.VENDORED_RUNTIME, binary.member, f"is {what}")


def builder_rpath(case: Case) -> Iterator[Finding]:
    for binary in case.contents.binaries:
        if folders := [e for e in binary.elf.runpath or binary.elf.rpath if not is_portable(e)]:
            message = "looks for libraries on its builder's disk"
            yield Finding(Rule.BUILDER_RPATH, binary.member, message, folders)


def sibling_rpath(case: Case) -> Iterator[Finding]:
    for member, wants in case.wants(Kind.ASTRAY).items():
        message = f"needs {', '.join(wants)} from this wheel, but has no RPATH that leads there"
        yield Finding(Rule.SIBLING_RPATH, member, message)
