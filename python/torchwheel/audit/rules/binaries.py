"""Whether the binaries load on the systems that the wheel's tags name."""

from collections.abc import Iterator

from torchwheel.audit import symbols
from torchwheel.audit.policy import Policy, policy_of
from torchwheel.audit.selection import admitted_minors
from torchwheel.audit.subject import AuditedWheel
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, warning
from torchwheel.variants.platforms import AARCH64
from torchwheel.wheel.built import is_library_name
from torchwheel.wheel.contents import Binary

_MANYLINUX_2_28_SINCE = (2, 7)  # the tag of torch's own wheels


def platform_tag(wheel: AuditedWheel) -> Iterator[Finding]:
    contents, platform = wheel.contents, wheel.contents.platform
    platforms = {tag.platform for tag in contents.tags}
    if "any" in platforms and contents.libraries:
        message = f"is for Linux on {platform.machine}, but the wheel is tagged for any platform"
        # With libraries for other systems beside it, the package knows that it has to choose.
        chooses = any(it.name.endswith((".dll", ".dylib", ".pyd")) for it in contents.members)
        yield (warning if chooses else finding)(
            "platform-tag", contents.libraries[0].member, message
        )
    for member in contents.members:
        if (
            member.elf
            and member.elf.machine != platform.elf_machine
            and is_library_name(member.name)
        ):
            message = f"is for another processor than {platform.machine}"
            yield finding("platform-tag", member.name, message)
    policies = [policy for tag in sorted(platforms) if (policy := policy_of(tag, platform))]
    if policies:
        yield from _too_new(wheel, min(policies, key=lambda policy: policy.glibc))


def _too_new(wheel: AuditedWheel, policy: Policy) -> Iterator[Finding]:
    for binary in wheel.contents.binaries:
        if refused := {needed for needed in binary.elf.versions if not policy.allows(needed)}:
            versions = ", ".join(sorted({needed.version for needed in refused}))
            details = sorted(
                f"{symbols.demangle(name)}  ({needed.version})"
                for name, needed in binary.elf.imports.items()
                if needed and needed in refused
            )
            message = f"needs {versions}, newer than {policy.tag} allows"
            if (torchs := _policy_of_torch(wheel, binary)) and all(map(torchs.allows, refused)):
                message += ", though no system is that old on which its torch installs"
                yield warning("platform-tag", binary.member, message, details)
            else:  # a spare one is for another accelerator, whose runtime has demands of its own
                report = warning if binary in wheel.spare else finding
                yield report("platform-tag", binary.member, message, details)


def _policy_of_torch(wheel: AuditedWheel, binary: Binary) -> Policy | None:
    """What a system must meet to install any torch that the library is loaded with."""
    claims, platform = wheel.claims, wheel.contents.platform
    minors = {minor for specifier in claims.specifiers for minor in admitted_minors(specifier)}
    oldest = binary.release or (() if claims.only_in_extra else min(minors, default=()))
    if oldest < _MANYLINUX_2_28_SINCE:
        return None
    return policy_of("manylinux_2_28", platform)


def segments(wheel: AuditedWheel) -> Iterator[Finding]:
    for binary in wheel.contents.binaries:
        if binary.elf.executable_stack and binary.elf.is_library:
            message = "asks for an executable stack, which glibc refuses from 2.41 on"
            yield finding("executable-stack", binary.member, message)
        if binary.elf.misaligned:
            message = "has a segment whose offset and address disagree, so it cannot be loaded"
            yield finding("misaligned-segment", binary.member, message)
        elif binary.elf.needs_small_pages and wheel.contents.platform == AARCH64:
            message = "cannot be loaded where pages have 64 KiB, as on Grace and on RHEL 8"
            details = ["link it with -Wl,-z,max-page-size=65536"]
            yield warning("misaligned-segment", binary.member, message, details)
