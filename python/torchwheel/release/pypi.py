"""What PyPI refuses in a file. It would say so only after taking the files before it."""

import io
import re
from collections.abc import Iterator

import readme_renderer.rst
import trove_classifiers
from packaging.utils import parse_wheel_filename

from torchwheel.findings import Finding, Severity
from torchwheel.release import pypi_fields
from torchwheel.release.files import File
from torchwheel.release.rules import MIB, binary_size

_OWN_INDEX = 'set destination = "index"'
_MOST_COMPRESSION, _COMPRESSION_COUNTS_FROM = 50, 64 * MIB


def acceptable(file: File) -> Iterator[Finding]:
    if file.destination == "pypi":
        yield from _local_version(file)
        yield from _platform_tag(file)
        yield from _dependencies(file)
        yield from _fields(file)
        yield from _classifiers(file)
        yield from _license_files(file)
        yield from _compression(file)
        yield from _description(file)


def _local_version(file: File) -> Iterator[Finding]:
    if file.version.local:
        message = f"PyPI refuses the local version +{file.version.local}"
        fix = f"release from a clean, tagged commit if git gives the version, or {_OWN_INDEX}"
        yield Finding("local-version", file.name, message, fix)


def _platform_tag(file: File) -> Iterator[Finding]:
    tags = parse_wheel_filename(file.name)[3] if file.is_wheel else ()
    for platform in sorted({tag.platform for tag in tags if tag.platform.startswith("linux_")}):
        message = f"PyPI refuses the tag {platform}, which promises no glibc version"
        fix = f'build with toolchain = "managed", or {_OWN_INDEX}'
        yield Finding("platform-tag", file.name, message, fix)


def _dependencies(file: File) -> Iterator[Finding]:
    for requirement in file.requires:
        if requirement.url:
            message = f"PyPI refuses a dependency by URL, and {requirement.name} is one"
            fix = f"require a published version of {requirement.name}, or {_OWN_INDEX}"
            yield Finding("url-dependency", file.name, message, fix)
        elif any("+" in c.version and c.operator != "!=" for c in requirement.specifier):
            message = f"nothing on PyPI can meet {requirement}, which names a local version"
            fix = "drop the part from the +, or tell users which index has it"
            yield Finding("local-dependency", file.name, message, fix, Severity.WARNING)


def _fields(file: File) -> Iterator[Finding]:
    if problems := tuple(pypi_fields.refused_in(file)):
        message, fix = "PyPI refuses its metadata:", "correct [project] in the pyproject"
        yield Finding("metadata", file.name, message, fix, details=problems)


def _classifiers(file: File) -> Iterator[Finding]:
    for classifier in file.metadata.get("classifiers", []):
        if classifier not in trove_classifiers.classifiers:
            message = f"PyPI refuses the classifier {classifier!r}"
            fix = "correct or remove it; if it is a new one, upgrade the package trove-classifiers"
            yield Finding("classifier", file.name, message, fix)


def _license_files(file: File) -> Iterator[Finding]:
    folder = r"^[^/]+\.dist-info/licenses/"
    present = {re.sub(folder, "", member.name) for member in file.members}
    for name in file.metadata.get("license_files", []):
        if name not in present:
            message = f"its metadata names the licence file {name}, which it does not hold"
            yield Finding("license-file", file.name, message, "include it, or change license-files")


def _compression(file: File) -> Iterator[Finding]:
    unpacked = sum(member.size for member in file.members)
    if unpacked > max(_COMPRESSION_COUNTS_FROM, _MOST_COMPRESSION * file.size):
        largest = max(file.members, key=lambda member: member.size)
        message = (
            f"it unpacks to {binary_size(unpacked)}, over {_MOST_COMPRESSION} times its size, "
            "which PyPI takes for an attack"
        )
        yield Finding("compression", file.name, message, f"shrink or leave out {largest.name}")


def _description(file: File) -> Iterator[Finding]:
    """What `twine check --strict` asks."""
    text = file.metadata.get("description", "").strip()
    kind = file.metadata.get("description_content_type")
    fix = "name a README.md as `readme` in [project]"
    if not text or text == "UNKNOWN":
        message = "there is no description, so the page on PyPI will be blank"
        yield Finding("description", file.name, message, fix, Severity.WARNING)
        return
    complaints = io.StringIO()
    is_rst = kind is None or kind.startswith("text/x-rst")
    if is_rst and readme_renderer.rst.render(text, stream=complaints) is None:
        message = "PyPI cannot render its description as reST:"
        details = tuple(complaints.getvalue().strip().splitlines())
        yield Finding("description", file.name, message, f"correct it, or {fix}", details=details)
    elif kind is None:
        message = "the description has no content type, so PyPI will take it for reST"
        yield Finding("description", file.name, message, fix, Severity.WARNING)
