"""Whether the wheel's libraries find each other, and the right ones."""

from collections import defaultdict
from collections.abc import Iterator

from torchwheel.audit import symbols
from torchwheel.audit.gaps import GapKind
from torchwheel.audit.subject import AuditedWheel
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, warning
from torchwheel.wheel.contents import Binary


def sibling_rpath(wheel: AuditedWheel) -> Iterator[Finding]:
    for member, wants in wheel.wants(GapKind.ASTRAY).items():
        message = "needs {} from this wheel, but has no RPATH that leads there"
        early = [name for name in wants if _may_be_loaded_first(wheel, name)]
        if lost := [name for name in wants if name not in early]:
            yield finding("sibling-rpath", member, message.format(", ".join(lost)))
        if early:
            message += ", so it relies on the package to load that first"
            yield warning("sibling-rpath", member, message.format(", ".join(early)))


def _may_be_loaded_first(wheel: AuditedWheel, name: str) -> bool:
    """The loader knows a loaded library by its SONAME, or by the name that found it."""
    is_found_by_another = any(
        name in scope.binary.elf.needed and name not in (*scope.astray, *scope.needs)
        for scope in wheel.scopes
    )
    return is_found_by_another or any(
        binary.elf.soname == name and wheel.package.may_open(binary.path)
        for binary in wheel.contents.libraries
    )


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
        stem = binary.path.name.partition(".so")[0]
        copies[binary.path.parent, stem, binary.elf.soname].append(binary)
    for first, *others in copies.values():
        if others and first.elf.soname:
            message = (
                f"is there again as {', '.join(it.path.name for it in others)}; a process that "
                "opens two of them has the library's state twice"
            )
            yield finding("soversion-copies", first.member, message)
