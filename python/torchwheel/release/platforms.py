"""What a release is held to once it has wheels for more than one processor."""

import re
from collections.abc import Iterable, Iterator, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torchwheel.build.records import Record
from torchwheel.errors import UncheckedError
from torchwheel.findings import Finding, Severity
from torchwheel.indexes.settings import index_of
from torchwheel.plan import Cell, is_torch
from torchwheel.release.files import File, machines_of, needs_in
from torchwheel.release.published import Published
from torchwheel.release.remote import Index
from torchwheel.variants import supply

_ON_TORCH = re.compile(r"torch[<>=!][^;]*")
_WHY = "PyPI and uv take one wheel's requirements for those of all"
_USE_MARKERS = (
    "declare the same requirements everywhere, with a marker on any that one platform lacks, as in "
    "`triton; platform_machine == 'x86_64'`"
)


def same_requirements(files: Sequence[File]) -> Iterator[Finding]:
    """Of the wheels of one name and version: those for different platforms, and bundles."""
    wheels = [file for file in files if file.is_wheel]
    for position, file in enumerate(wheels):
        twins = (
            it
            for it in wheels[:position]
            if (it.project, it.version) == (file.project, file.version)
            and (machines_of(it.name) != machines_of(file.name) or file.bundle)
        )
        if twin := max(twins, key=lambda it: it.pythons == file.pythons, default=None):
            yield from _differing(file, twin.name, needs_in(twin.metadata), _USE_MARKERS)


def same_as_published(
    files: Iterable[File], published: Published, index: Index
) -> Iterator[Finding]:
    """Each new wheel, against one that is out for another platform."""
    for file in (it for it in files if it.is_wheel and not published.namesake(it)):
        if not (twin := published.for_another_platform(file)):
            continue
        try:
            theirs = needs_in(index.metadata_of(twin))
        except UncheckedError as error:
            message = f"its requirements were not compared with those of {twin.filename}: {error}"
            fix = "check the network, and run it again"
            yield Finding("same-requirements", file.name, message, fix, Severity.UNCHECKED)
            continue
        fix = f"{_USE_MARKERS}; since that wheel is published, this takes a new version"
        yield from _differing(file, f"the published {twin.filename}", theirs, fix)


def _differing(file: File, other: str, theirs: set[str], fix: str) -> Iterator[Finding]:
    if details := _differences(needs_in(file.metadata), theirs):
        message = f"its requirements are not those of {other}, and {_WHY}:"
        severity = Severity.ERROR
        # No marker can be had for it, and on a torch that it lacks a bundle says what to install.
        if file.bundle and all(map(_ON_TORCH.fullmatch, needs_in(file.metadata) ^ theirs)):
            fix = "`exclude` a release for every Python and platform, or tell users to pin torch"
            severity = Severity.WARNING
        yield Finding("same-requirements", file.name, message, fix, severity, details)


def shared_parent(extensions: Iterable[tuple[Record, File]]) -> Iterator[Finding]:
    """Each extension with the parent in `dist/`, which another platform's build may have made."""
    for record, parent in extensions:
        if record.parent_requires is None:
            continue
        own = needs_in({"requires_dist": [*record.parent_requires]})
        shipped = needs_in({"requires_dist": parent.metadata.get("requires_dist", [])})
        if details := _differences(own, shipped):
            message = (
                f"it was built with a parent package whose requirements are not {parent.name}'s:"
            )
            fix = f"one wheel of the parent package is for every platform, so {_USE_MARKERS}"
            yield Finding("same-requirements", record.file, message, fix, details=details)


def _differences(ours: set[str], theirs: set[str]) -> tuple[str, ...]:
    lines = [f"only here:  {text}" for text in sorted(ours - theirs)]
    return (*lines, *(f"only there: {text}" for text in sorted(theirs - ours)))


def torch_from_pypi(file: File, cell: Cell) -> Iterator[Finding]:
    """On x86_64 `pip install` brings a CUDA torch along. Elsewhere it may not."""
    accelerator = cell.accelerator
    if file.destination != "pypi" or file.part != "extension" or not accelerator.is_on_pypi:
        return
    on_torch = [it for it in file.requires if is_torch(str(it)) and cell.applies(str(it))]
    release = supply.newest_admitted(_all_of(on_torch), [cell.torch.release])
    if file.is_wheel and on_torch and release and supply.is_cpu_on_pypi(release, cell.platform):
        message = (
            f"on {cell.platform.machine} PyPI's torch {release} is a CPU build, so a plain "
            f"`pip install {file.project}` gives a torch that this {cell.torch.variant} wheel "
            "cannot use"
        )
        fix = (
            f"tell its users to install torch first: `pip install torch=={cell.torch} "
            f"--index-url {index_of(cell.torch)}`"
        )
        yield Finding("cpu-torch", file.name, message, fix, Severity.WARNING)


def _all_of(requirements: Iterable[Requirement]) -> SpecifierSet:
    return SpecifierSet(",".join(str(it.specifier) for it in requirements if it.specifier))
