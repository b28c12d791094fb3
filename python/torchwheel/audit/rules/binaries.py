"""Whether the binaries load on the systems and Pythons that the wheel's tags name."""

import re
from collections.abc import Iterator

from torchwheel.audit import symbols
from torchwheel.audit.link import GapKind
from torchwheel.audit.policy import Policy, policy_of
from torchwheel.audit.subject import AuditedWheel
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding
from torchwheel.wheel.built import is_library_name


def platform_tag(wheel: AuditedWheel) -> Iterator[Finding]:
    contents, platform = wheel.contents, wheel.contents.platform
    platforms = {tag.platform for tag in contents.tags}
    if "any" in platforms and contents.libraries:
        message = f"is for Linux on {platform.machine}, but the wheel is tagged for any platform"
        yield finding("platform-tag", contents.libraries[0].member, message)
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
            yield finding("platform-tag", binary.member, message, details)


def python_tag(wheel: AuditedWheel) -> Iterator[Finding]:
    tags = sorted(wheel.contents.tags, key=str)
    spelled = f"{tags[0].interpreter}-{tags[0].abi}"
    is_wide = any(t.abi.startswith("abi3") or t.interpreter.startswith("py") for t in tags)
    tagged = {tag.interpreter if tag.abi == "none" else tag.abi for tag in tags}
    for binary in wheel.contents.libraries:
        suffix = re.search(r"\.cpython-(3\d+[a-z]*)-[^.]+\.so$", binary.path.name)
        if suffix and (is_wide or f"cp{suffix[1]}" not in tagged):
            message = f"is a module for cp{suffix[1]} alone, but the wheel is tagged {spelled}"
            yield finding("python-tag", binary.member, message)
    for member, wants in wheel.wants(GapKind.TORCH_PYTHON).items() if is_wide else ():
        message = (
            f"uses libtorch_python, which differs by Python, but the wheel is tagged {spelled}"
        )
        yield finding("python-tag", member, message, [*map(symbols.demangle, wants)])


def segments(wheel: AuditedWheel) -> Iterator[Finding]:
    for binary in wheel.contents.binaries:
        if binary.elf.executable_stack and binary.elf.is_library:
            message = "asks for an executable stack, which glibc refuses from 2.41 on"
            yield finding("executable-stack", binary.member, message)
        if binary.elf.misaligned:
            message = "has a segment whose offset and address disagree, so it cannot be loaded"
            yield finding("misaligned-segment", binary.member, message)
