"""Whether the loader will find everything that is not torch's."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

from torchwheel.audit import dependencies
from torchwheel.audit.linking import symbols
from torchwheel.audit.linking.gaps import GapKind
from torchwheel.audit.linking.loaders import is_portable
from torchwheel.audit.subject import AuditedWheel
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, warning
from torchwheel.variants import TorchBuild
from torchwheel.wording import counted


def missing(wheel: AuditedWheel) -> Iterator[Finding]:
    for member, wants in wheel.wants(GapKind.OTHER_LIBRARY).items():
        for name, builds in wants.items():
            if provider := _provider(wheel, member, name):
                message = f"needs {name}, which is left to {provider}, and was not checked"
                yield finding("dependency-library", member, message)
            elif len(builds) < len(wheel.links) and symbols.is_torchs_openmp(name):
                message = f"needs {name}, which torch {wheel.spell(builds)} does not provide"
                yield finding("missing-library", member, message, torch=builds)
            else:
                message = f"needs {name}, which is not in the wheel, in torch or on every system"
                yield finding("missing-library", member, message)


def _provider(wheel: AuditedWheel, member: str, library: str) -> str | None:
    if any(fnmatchcase(library, pattern) for pattern in wheel.not_vendored):
        return "the user by `no-vendor`"
    scope = next(scope for scope in wheel.scopes if scope.binary.member == member)
    name = dependencies.provider(wheel.contents, wheel.claims, scope, library)
    return name and f"the dependency {name}"


def unserved(wheel: AuditedWheel) -> Iterator[Finding]:
    builds: defaultdict[str, set[TorchBuild]] = defaultdict(set)
    names: defaultdict[str, set[str]] = defaultdict(set)
    for build, linked in wheel.links.items():
        for gap in linked.excused:
            if gap.kind is not GapKind.OTHER_LIBRARY or not _provider(wheel, gap.member, gap.name):
                builds[gap.member].add(build)
                names[gap.member].add(gap.name)
    for member in sorted(builds):
        known = sorted(builds[member] & wheel.torches.keys())
        message = (
            f"does not load{f' on torch {wheel.spell(known)}' if known else ''}, so the users who "
            "need it get a fallback or nothing"
        )
        details = [f"it lacks {symbols.demangle(name)}" for name in sorted(names[member])]
        yield finding("unserved-alternative", member, message, details, known)


def driver(wheel: AuditedWheel) -> Iterator[Finding]:
    for member, wants in wheel.wants(GapKind.DRIVER).items():
        message = "links the GPU's driver, so it cannot be loaded on a machine without one"
        yield finding("driver-linked", member, message, list(wants))


def undefined(wheel: AuditedWheel) -> Iterator[Finding]:
    for member, wants in wheel.wants(GapKind.OTHER_SYMBOL).items():
        named = {name for it in wheel.scopes if it.binary.member == member for name in it.unmet}
        if unmet := [symbols.demangle(name) for name in wants if name in named]:
            message = (
                f"takes {counted(len(unmet), 'symbol')} from a library of the wheel that lacks them"
            )
            yield finding("undefined-symbol", member, message, unmet)
        owners = {
            name: next(
                (b.member for b in wheel.contents.libraries if name in b.native.exports), None
            )
            for name in wants
            if name not in named
        }
        if nowhere := [symbols.demangle(name) for name, owner in owners.items() if not owner]:
            message = f"uses {counted(len(nowhere), 'symbol')} that nothing defines"
            yield finding("undefined-symbol", member, message, nowhere)
        if unlinked := [f"{symbols.demangle(n)}  (in {it})" for n, it in owners.items() if it]:
            message = "works only after a library that it does not link is opened with RTLD_GLOBAL"
            yield warning("undefined-symbol", member, message, unlinked)


def borrowed(wheel: AuditedWheel) -> Iterator[Finding]:
    for member, wants in wheel.wants(GapKind.BORROWED).items():
        message = (
            f"takes {counted(len(wants), 'symbol')} of libstdc++ from torch, which may drop them, "
            "and the platform tag does not cover them"
        )
        yield finding("borrowed-libstdcxx", member, message, [*map(symbols.demangle, wants)])


def builder_rpath(wheel: AuditedWheel) -> Iterator[Finding]:
    for binary in wheel.contents.binaries:
        if folders := [e for e in binary.native.search_path if not is_portable(e)]:
            message = "has an RPATH that points into the machine that built it"
            yield finding("builder-rpath", binary.member, message, folders)
