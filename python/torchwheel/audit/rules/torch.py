"""Whether the wheel fits the torch that it is held to, and the torch that it asks for."""

import re
from collections.abc import Iterator

from packaging.version import Version

from torchwheel.audit.dependencies import chooser_of_torch
from torchwheel.audit.linking import symbols
from torchwheel.audit.linking.gaps import GapKind, Verdict
from torchwheel.audit.subject import AuditedWheel, builds_in
from torchwheel.audit.torches.selection import admitted_minors, uses_torch
from torchwheel.audit.torches.table import Table, shipped
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, warning
from torchwheel.variants import REFERENCE, TorchBuild, facts
from torchwheel.variants.platforms import System
from torchwheel.wording import counted

# c10::detail::torchCheckFail(..., std::string const&), as only a torch of the old ABI spells it.
_OLD_ABI_MARK = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"
_OLD_STRING = re.compile(r"std::(string\b|basic_string<)")


def missing_libraries(wheel: AuditedWheel) -> Iterator[Finding]:
    for member, wants in wheel.wants(GapKind.TORCH_LIBRARY).items():
        for builds in dict.fromkeys(map(tuple, wants.values())):
            names = ", ".join(name for name, its in wants.items() if tuple(its) == builds)
            message = f"needs {names}, which torch {wheel.spell(builds)} does not provide"
            yield finding("torch-library", member, message, torch=builds)


def needs_gpu_build(wheel: AuditedWheel) -> Iterator[Finding]:
    """Where PyPI's torch is a cpu build, the wheel's users get theirs from PyTorch's index."""
    wants = wheel.wants(GapKind.GPU_TORCH)
    if builds := [it for it in wheel.torches if wheel.links[it].verdict is Verdict.UNKNOWN]:
        message = (
            f"torch {wheel.spell(builds)} was checked only in part: the wheel needs a build for "
            f"a GPU, and PyPI's for {wheel.contents.platform.in_words} is for the cpu"
        )
        details = [f"{member} needs {', '.join(names)}" for member, names in wants.items()]
        yield finding("torch-unknown", None, message, details, builds)


def missing_symbols(wheel: AuditedWheel) -> Iterator[Finding]:
    for member, wants in wheel.wants(GapKind.TORCH_SYMBOL).items():
        builds = builds_in(wants)
        is_mixed = any(len(set(its)) < len(builds) for its in wants.values())
        needs = counted(len(wants), "symbol") + (", some or all of them" if is_mixed else "")
        message = f"needs {needs} not found in torch {wheel.spell(builds)}"
        details = []
        # Those that rule out the most builds come first, as a long list is cut.
        for name, its in sorted(wants.items(), key=lambda item: -len(item[1])):
            lacking = f"missing on {wheel.spell(its)}; " if is_mixed else ""
            remark = lacking + _whereabouts(wheel, name, its[0])
            details.append(f"{symbols.demangle(name)}  ({remark})")
        yield finding("torch-symbol", member, message, details, builds)


def _whereabouts(wheel: AuditedWheel, symbol: str, lacking: TorchBuild) -> str:
    if unlinked := wheel.torches[lacking].exporters(symbol):
        is_flat = wheel.contents.platform.system is System.LINUX
        return (
            f"in {unlinked[0]}, {'which it does not link' if is_flat else 'where it does not look'}"
        )
    table = wheel.table
    own = {build: it for build, it in wheel.torches.items() if it is not table.torches.get(build)}
    having = [build for build in table.builds_with(symbol) if build not in own]
    having += [build for build, torch in own.items() if torch.exporters(symbol)]
    # Another variant of a release that is named already is noise, unless it was checked.
    named = {build.release for build in having if build in table.pypi}
    having = [
        it for it in having if it in table.pypi or it in wheel.torches or it.release not in named
    ]
    return f"in {wheel.spell(having) or 'no known release'}"


def missing_folder(wheel: AuditedWheel) -> Iterator[Finding]:
    for wants in wheel.wants(GapKind.NO_FOLDER).values():
        builds = builds_in(wants)
        releases = sorted({scope.binary.release for scope in wheel.scopes} - {()})
        having = ", ".join(".".join(map(str, release)) for release in releases)
        message = (
            f"the wheel has libraries for each torch release, but none for {wheel.spell(builds)}"
        )
        yield finding("torch-folder", None, message, [f"it has libraries for {having}"], builds)


def string_abi(wheel: AuditedWheel) -> Iterator[Finding]:
    old = {build for build, torch in wheel.torches.items() if torch.exporters(_OLD_ABI_MARK)}
    for member, wants in wheel.wants(GapKind.TORCH_SYMBOL).items():
        with_old = {n: its for n, its in wants.items() if _OLD_STRING.search(symbols.demangle(n))}
        with_new = {n: its for n, its in wants.items() if "__cxx11" in n or "B5cxx11" in n}
        for ours, theirs, builds in (
            ("old", "C++11", [build for build in builds_in(with_old) if build not in old]),
            ("C++11", "old", [build for build in builds_in(with_new) if build in old]),
        ):
            if builds:
                message = (
                    f"has the {ours} std::string, and torch {wheel.spell(builds)} the {theirs} one"
                )
                yield finding("string-abi", member, message, torch=builds)


def stable_floor(wheel: AuditedWheel) -> Iterator[Finding]:
    """From the shipped table, so that a build, which has one torch, is checked for it too."""
    table, claims = wheel.table, wheel.claims
    admitted = [build for build, on in table.pypi.items() if claims.admits(str(build), on)]
    if not admitted or not claims.requires_torch or wheel.classic_symbols:
        return
    oldest = min(admitted).release
    for scope in (scope for scope in wheel.scopes if not scope.binary.release):
        shims = filter(symbols.SHIM.match, sorted(scope.imports))
        if late := {name: it for name in shims if (it := _added_after(oldest, name, table))}:
            message = (
                f"needs the stable ABI of {max(late.values())}, but declares {claims.declared}"
            )
            details = [f"{name}  (since {release})" for name, release in late.items()]
            yield finding("stable-abi-floor", scope.binary.member, message, details)


def _added_after(oldest: Version, function: str, table: Table) -> Version | None:
    """The release that added it, if that is a later one."""
    having = table.builds_with(function)
    if having and min(having).release <= oldest:
        return None
    # Another platform's table has cpu builds, which do not show when a GPU's function came.
    if known := shipped(REFERENCE).builds_with(function):
        exporters = shipped(REFERENCE).torches[min(known)].exporters(function)
        having = known if all(map(symbols.needs_gpu, exporters)) else having
    first = min(having).release if having else oldest
    return first if first > oldest else None


def requirement(wheel: AuditedWheel) -> Iterator[Finding]:
    if not uses_torch(wheel.scopes) or wheel.contents.name == "torch":
        return
    if chooser := chooser_of_torch(wheel.contents, wheel.claims, wheel.scopes):
        message = f"the wheel links torch, but leaves it to {chooser} to require the right one"
        yield warning("torch-requirement", None, message)
    elif not wheel.claims.requires_torch:
        yield finding("torch-requirement", None, "the wheel links torch, but does not require it")
    elif wheel.claims.only_in_extra:
        message = "the wheel links torch, but requires it only for an extra"
        yield warning("torch-requirement", None, message)


def classic_range(wheel: AuditedWheel) -> Iterator[Finding]:
    if not wheel.claims.requires_torch or not (classic := wheel.classic_symbols):
        return
    for specifier in wheel.claims.specifiers:
        if len(admitted_minors(specifier)) > 1:
            message = (
                f"torch{specifier} allows several minor releases, but the wheel uses torch's C++ "
                f"ABI ({counted(len(classic), 'symbol')}), which can link on another release and "
                "then misbehave"
            )
            details = map(symbols.demangle, sorted(classic, key=len))
            yield finding("classic-abi-range", None, message, details)


def dropped_names(wheel: AuditedWheel) -> Iterator[Finding]:
    for release, names in facts.table("dropped-names").items():
        builds = [build for build in wheel.torches if build.release >= Version(release)]
        for name in names if builds else ():
            for place in (it for it in wheel.package.attribute_uses(name) if it.is_certain):
                message = f"uses {name} on import, which torch {wheel.spell(builds)} lacks"
                report = finding if wheel.package.is_always_run(place.file) else warning
                yield report(
                    "torch-name", wheel.contents.member_at(place.file), message, torch=builds
                )
