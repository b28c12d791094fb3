"""Whether the binaries load on the systems that the wheel's tags name."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchwheel.audit.linking import symbols
from torchwheel.audit.linking.policy import Policy, policy_of
from torchwheel.audit.subject import AuditedWheel
from torchwheel.audit.torches.selection import admitted_minors
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, warning
from torchwheel.variants.platforms import AARCH64, X86_64, System
from torchwheel.wheel.alternatives import purpose_of
from torchwheel.wheel.built import installed_path
from torchwheel.wheel.contents import Binary, Contents
from torchwheel.wheel.headers import is_named_for

_MANYLINUX_2_28_SINCE = (2, 7)  # the tag of torch's own wheels
_MACOS_TAG = re.compile(r"macosx_(\d{1,3})_(\d{1,3})_(\w+)")


def platform_tag(wheel: AuditedWheel) -> Iterator[Finding]:
    contents, platform = wheel.contents, wheel.contents.platform
    platforms = {tag.platform for tag in contents.tags}
    if "any" in platforms and contents.libraries:
        message = f"is for {platform.in_words}, but the wheel is tagged for any platform"
        # With libraries for other systems beside it, the package knows that it has to choose.
        chooses = any(it.system is not platform.system for it in contents.foreign.values()) or any(
            it.name.endswith((".dll", ".dylib", ".pyd"))
            and not is_named_for(platform.system, it.name)
            for it in contents.members
        )
        yield (warning if chooses else finding)(
            "platform-tag", contents.libraries[0].member, message
        )
    yield from _for_others(contents, is_for_any="any" in platforms)
    if platform == AARCH64 and "any" not in platforms:
        yield from _programs_for_x86(contents)
    if platform.system is System.MACOS:
        yield from _against_macos_tags(contents, platforms)
    policies = [policy for tag in sorted(platforms) if (policy := policy_of(tag, platform))]
    if policies and platform.system is System.LINUX:
        yield from _too_new(wheel, min(policies, key=lambda policy: policy.glibc))


def _for_others(contents: Contents, *, is_for_any: bool) -> Iterator[Finding]:
    platform = contents.platform
    for member, native in contents.foreign.items():
        if native.system is platform.system:
            if _is_for_intel_macs(contents, member):
                continue
            message = f"is for another processor than {platform.machine}"
            yield finding("platform-tag", member, message)
        elif not is_for_any:
            message = f"is a library for {native.system}, but the wheel is for {platform.system}"
            # Under another system's name and beside libraries that do load, it is dead weight.
            is_spare = contents.libraries and not is_named_for(platform.system, member)
            yield (warning if is_spare else finding)("platform-tag", member, message)


def _programs_for_x86(contents: Contents) -> Iterator[Finding]:
    """No check under the emulator would notice one, since the machine beneath runs it."""
    may_choose = len(contents.binaries) > len(contents.libraries)  # it has programs of its own too
    for member in contents.members:
        if member.elf and member.elf.is_for(X86_64) and member.name not in contents.foreign:
            message = f"is compiled for {X86_64.machine}, and cannot run on {AARCH64.machine}"
            found = (warning if may_choose else finding)("platform-tag", member.name, message)
            yield replace(found, fix=f"build it for {AARCH64.machine}, or leave it out")


def _is_for_intel_macs(contents: Contents, member: str) -> bool:
    """Whether it is an `_avx2` or such in a universal wheel, beside one that loads on arm64."""
    purpose = purpose_of(installed_path(member))
    has_twin = any(purpose_of(it.path).key == purpose.key for it in contents.libraries)
    is_universal = any(tag.platform.endswith("_universal2") for tag in contents.tags)
    return is_universal and has_twin and bool(purpose.machine)


def _against_macos_tags(contents: Contents, platforms: set[str]) -> Iterator[Finding]:
    """Both are warnings: few users of torch are left on Intel, and dyld tries a newer library."""
    tags = [found for tag in sorted(platforms) if (found := _MACOS_TAG.fullmatch(tag))]
    # No Apple processor runs anything before 11, and from then on a tag has only the major.
    floor = (11, 0) if contents.platform.machine == "arm64" else (0, 0)
    promised = max(floor, min(((int(it[1]), int(it[2])) for it in tags), default=(99, 0)))
    for binary in contents.libraries:
        native = binary.native
        if any(it[3] == "universal2" for it in tags) and "x86_64" not in native.processors:
            message = "has no part for x86_64, though the wheel is tagged universal2"
            yield warning("platform-tag", binary.member, message)
        if native.oldest_macos[: 2 if promised < (11, 0) else 1] > promised:
            needed, tagged = (".".join(map(str, it)) for it in (native.oldest_macos, promised))
            message = f"was built for macOS {needed}, but the wheel installs on {tagged}"
            yield warning("platform-tag", binary.member, message)


def signatures(wheel: AuditedWheel) -> Iterator[Finding]:
    for binary in wheel.contents.libraries:
        if fault := binary.native.signature_fault:
            message = f"{fault}, and on Apple's processors macOS runs only signed code"
            yield finding("code-signature", binary.member, message)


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
                message += ", though its torch needs as new a system anyway"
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
