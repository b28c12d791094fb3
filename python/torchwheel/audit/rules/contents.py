"""Whether the wheel holds what it should, and nothing else."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchwheel.audit.python.package import is_aside, module_of
from torchwheel.audit.subject import AuditedWheel
from torchwheel.audit.torches.selection import uses_torch
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, warning
from torchwheel.wheel.headers import is_named_for

# A linker script, or a link that was packed as its target's name.
_STAND_IN = re.compile(rb"\s*(/\*|INPUT|GROUP|OUTPUT_FORMAT)|[\w./+-]+\s*$")
_LFS_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n")
_LARGEST_POINTER = 1024
# Folders of a checkout that every project has, and that `find_packages()` takes along.
_EVERYONES = re.compile(
    r"(?i)tests?|testing|docs?|examples?|bench(marks?)?|scripts|tools|utils|build|c?src|third_?party"
)
# Folders that tools name so, and that nobody imports.
_CONVENTIONAL = re.compile(r".*(\.(dist-info|data|libs|dylibs)|-stubs)")


def package_and_binary(wheel: AuditedWheel) -> Iterator[Finding]:
    contents = wheel.contents
    if not contents.libraries and not contents.is_parent:
        found = finding("no-binary", None, "the wheel holds no compiled library, so nothing links")
        yield replace(found, fix=f"waive this if it is pure Python on purpose; if not, {found.fix}")
    for member in contents.members:
        if (
            is_named_for(contents.platform.system, member.name)
            and not member.native
            and not _STAND_IN.match(member.head)
        ):
            message = f"has a library's name, but is {'text' if member.size else 'empty'}"
            yield finding("no-binary", member.name, message)
    has_source = any(member.name.endswith((".py", ".pyc")) for member in contents.members)
    on_top = [binary for binary in contents.libraries if len(binary.path.parts) == 1]
    # A top-level module, or a package whose __init__ is compiled.
    has_module = any(
        f"PyInit_{module_of(it.path)}" in it.native.exports for it in contents.libraries
    )
    # Such a library is for torch.ops.load_library.
    has_operators = uses_torch(scope for scope in wheel.scopes if scope.binary in on_top)
    if not (has_source or has_module or has_operators):
        details = [f"it has {it.path}" for it in contents.libraries]
        message = "the wheel holds no Python package or top-level module"
        yield finding("no-package", None, message, details)


def lfs_pointers(wheel: AuditedWheel) -> Iterator[Finding]:
    for member in wheel.contents.members:
        if member.size < _LARGEST_POINTER and _LFS_POINTER.match(member.head):
            is_unused = is_aside(member.name) or member.name.startswith(wheel.contents.dist_info)
            message = "is a Git LFS pointer, not the file that it stands for"
            yield (warning if is_unused else finding)("lfs-pointer", member.name, message)


def stray_packages(wheel: AuditedWheel) -> Iterator[Finding]:
    contents = wheel.contents
    names = (contents.place_of(it.name) for it in contents.members if it.name.endswith(".py"))
    for top in sorted({name.partition("/")[0] for name in names}):
        if _EVERYONES.fullmatch(top) and top.lower() != contents.name:
            message = "is installed as a top-level package, and can hide a user's own of that name"
            yield finding("stray-package", top, message)
    # A library is opened by its path, so its folder may have any name.
    with_libraries = {binary.path.parts[0] for binary in contents.libraries}
    places = (contents.place_of(it.name) for it in contents.members)
    for top in sorted({it.partition("/")[0] for it in places if "/" in it} - with_libraries):
        is_unsafe = top in {"", ".", ".."} or ":" in top  # which other rules report
        if not (top.isidentifier() or _CONVENTIONAL.fullmatch(top) or is_unsafe):
            message = "is installed as a top-level folder, under a name that cannot be imported"
            yield finding("stray-package", top, message)
