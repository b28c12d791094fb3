"""Whether the wheel's libraries find each other, and the right ones."""

from collections import defaultdict
from collections.abc import Iterator

from torchwheel.audit.linking import symbols
from torchwheel.audit.linking.gaps import GapKind
from torchwheel.audit.subject import AuditedWheel
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, warning
from torchwheel.variants.library_names import as_on_linux
from torchwheel.variants.platforms import System
from torchwheel.wheel.contents import Binary


def sibling_rpath(wheel: AuditedWheel) -> Iterator[Finding]:
    astray = wheel.wants(GapKind.ASTRAY)
    early = _may_be_loaded_first(wheel, {name for wants in astray.values() for name in wants})
    is_windows = wheel.contents.platform.system is System.WINDOWS
    if is_windows and astray and wheel.package.adds_dll_folders:
        return
    reason = "it lies in another folder" if is_windows else "has no RPATH that leads there"
    for member, wants in astray.items():
        message = f"needs {{}} from this wheel, but {reason}"
        if lost := sorted(wants.keys() - early):
            yield finding("sibling-rpath", member, message.format(", ".join(lost)))
        if loaded := sorted(wants.keys() & early):
            message += ", so it relies on the package to load that first"
            yield warning("sibling-rpath", member, message.format(", ".join(loaded)))


def _may_be_loaded_first(wheel: AuditedWheel, names: set[str]) -> set[str]:
    """The loader knows a loaded library by its SONAME, or by the name that found it."""
    found = ({*it.binary.native.needed} - {*it.astray, *it.needs} for it in wheel.scopes)
    named = (binary for binary in wheel.contents.libraries if binary.loaded_as in names)
    return {it.loaded_as for it in named if wheel.package.may_open(it.path)}.union(*found)


def displaceable(wheel: AuditedWheel) -> Iterator[Finding]:
    """LD_LIBRARY_PATH comes after an RPATH, but before a RUNPATH. A hashed name has no rival."""
    for scope in wheel.scopes:
        elf, elsewhere = scope.binary.elf, {*scope.needs, *scope.astray}
        siblings = [name for name in elf.needed if name not in elsewhere and "/" not in name]
        if elf.runpath and (names := [it for it in siblings if symbols.unhashed(it) == it]):
            message = (
                f"finds {', '.join(names)} through a RUNPATH, so a library of that name on "
                "LD_LIBRARY_PATH would be loaded instead"
            )
            yield finding("displaceable-sibling", scope.binary.member, message)


def soversion_copies(wheel: AuditedWheel) -> Iterator[Finding]:
    """A wheel cannot hold links, so those of a SOVERSION become files."""
    copies: defaultdict[object, list[Binary]] = defaultdict(list)
    for binary in wheel.contents.libraries:
        stem = as_on_linux(binary.path.name).partition(".so")[0]
        copies[binary.path.parent, stem, binary.native.soname].append(binary)
    for first, *others in copies.values():
        if others and first.native.soname:
            message = (
                f"is in the wheel again as {', '.join(it.path.name for it in others)}; a process "
                "that opens two of them has the library's state twice"
            )
            yield finding("soversion-copies", first.member, message)
