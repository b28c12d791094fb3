"""Whether the archive is a sound wheel."""

import csv
import io
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from packaging.tags import parse_tag
from packaging.utils import canonicalize_name, canonicalize_version

from torchwheel.audit.claims import installable_pythons, pythons_of_tags
from torchwheel.audit.subject import AuditedWheel
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, warning
from torchwheel.variants.platforms import System
from torchwheel.wheel.archive import Member
from torchwheel.wheel.built import installed_name


def metadata(wheel: AuditedWheel) -> Iterator[Finding]:
    contents, folder = wheel.contents, wheel.contents.dist_info
    named = f"{contents.name} {contents.version}"
    in_metadata = (
        contents.metadata.get("name", "").strip(),
        contents.metadata.get("version", "").strip(),
    )
    in_folder = folder.removesuffix(".dist-info").rpartition("-")[::2]
    for member, (name, version) in {f"{folder}/METADATA": in_metadata, folder: in_folder}.items():
        same_version = canonicalize_version(version) == canonicalize_version(contents.version)
        if canonicalize_name(name) != contents.name or not same_version:
            message = f"says {name} {version}, but the file name says {named}"
            yield finding("metadata-mismatch", member, message)

    # For the tags and the build number, installers go by the file name alone.
    in_wheel = {one for tag in contents.wheel.get_all("Tag", []) for one in _expand(str(tag))}
    if in_wheel != (in_name := {str(tag) for tag in contents.tags}):
        message = f"has the tags {_list(in_wheel)}, but the file name has {_list(in_name)}"
        yield warning("metadata-mismatch", f"{folder}/WHEEL", message)
    if (build := str(contents.wheel.get("Build", "")).strip()) != contents.build:
        message = f"has the build number {build!r}, but the file name has {contents.build!r}"
        yield warning("metadata-mismatch", f"{folder}/WHEEL", message)
    spec = str(contents.wheel.get("Wheel-Version", "")).strip()
    if not spec.startswith("1."):
        message = f"has the Wheel-Version {spec!r}, and installers take only 1.x"
        yield finding("metadata-mismatch", f"{folder}/WHEEL", message)


def installable(wheel: AuditedWheel) -> Iterator[Finding]:
    contents = wheel.contents
    if pythons_of_tags(contents) and not installable_pythons(contents):
        message = (
            f"has Requires-Python {contents.metadata['requires_python']}, which excludes every "
            f"Python of the tag {min(map(str, contents.tags))}, so pip cannot install the wheel"
        )
        found = finding("metadata-mismatch", f"{contents.dist_info}/METADATA", message)
        yield replace(found, fix="build with a Python that requires-python allows, or widen it")


def _expand(tag: str) -> set[str]:
    try:
        return {str(one) for one in parse_tag(tag.strip(), limit=100)}
    except ValueError:
        return {tag}


def _list(tags: set[str]) -> str:
    return ", ".join(sorted(tags)) or "(none)"


def record(wheel: AuditedWheel) -> Iterator[Finding]:
    contents, own = wheel.contents, f"{wheel.contents.dist_info}/RECORD"
    if contents.record is None:
        yield finding("record", own, "is missing")
        return
    try:
        # Not with installer's parser, whose import would add 3% to a small wheel's audit.
        rows = filter(None, csv.reader(io.StringIO(contents.record, newline="")))
        listed = {name: (digest, size) for name, digest, size in rows if not name.endswith("/")}
    except (csv.Error, ValueError):
        yield finding("record", own, "is not rows of a path, a hash and a size")
        return
    names = {member.name for member in contents.members}
    if slanted := [name for name in listed if "\\" in name and name not in names]:
        message = "has paths with backslashes, which pip and uv accept, and stricter installers not"
        yield warning("record", own, message, slanted[:1])
        listed |= {name.replace("\\", "/"): listed.pop(name) for name in slanted}
    for member in contents.members:
        is_exempt = member.name in {own, f"{own}.jws", f"{own}.p7s"}
        if not is_exempt and (fault := _against_record(member, listed.get(member.name))):
            yield fault
    for name in sorted(listed.keys() - names):
        yield finding("record", name, "is in RECORD, but not in the wheel")


def _against_record(member: Member, row: tuple[str, str] | None) -> Finding | None:
    if row is None:
        return finding("record", member.name, "is not in RECORD")
    digest, size = row
    if size not in {"", str(member.size)}:
        return finding("record", member.name, "has another size than RECORD says")
    if re.match(r"(sha384|sha512|sha3_\d+|blake2[bs])=", digest):
        message = "has a hash in RECORD that is not SHA-256, and was not checked"
        return warning("record", member.name, message)
    if not digest:
        return finding("record", member.name, "has no hash in RECORD")
    if digest.rstrip("=") != member.digest:
        return finding("record", member.name, "has another hash than RECORD says")
    return None


def paths(wheel: AuditedWheel) -> Iterator[Finding]:
    names = [member.name for member in wheel.contents.members]
    system = wheel.contents.platform.system
    installed = [posixpath.normpath(installed_name(name)) for name in names]
    # The disks of Windows and macOS do not tell capitals from small letters.
    for path, times in Counter(
        installed if system is System.LINUX else map(str.lower, installed)
    ).items():
        if times > 1:
            yield finding("duplicate-member", path, f"is in the wheel {times} times")
    for name in names:
        is_absolute = re.match(r"[/\\]|[A-Za-z]:" if system is System.WINDOWS else "/", name)
        if is_absolute or ".." in re.split(r"[/\\]", name):
            yield finding("unsafe-path", name, "would be written outside site-packages")
