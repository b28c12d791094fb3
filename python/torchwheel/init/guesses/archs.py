"""The GPUs of a target, and what a build does about them by itself."""

import ast
import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from torchwheel.init import tables
from torchwheel.init.evidence import Caution, Found, Reach, Setting, surest
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.switches import Kind, Switch
from torchwheel.variants import Arch, Cuda, Variant, parse_archs
from torchwheel.variants.archs import guess_arch

_FLAG = re.compile(r"(?:code=\W?|-arch[= ]|architecture=)((?:sm|compute)_\d{2,3}[af]?)\b")
_QUESTIONS = ("cuda.is_available", "get_device_capability", "get_device_properties")


def guess(
    build: Build, switches: Sequence[Switch], variant: Variant, default: Sequence[Arch]
) -> Iterator[Setting | Caution]:
    for visit in build.visits:
        if visit.script.dotted(visit.node).endswith(_QUESTIONS):
            answer = "A build answers is_available() and the capability from `archs`."
            yield Setting((f"{visit.place} asks for a GPU. {answer}",))
            break
    lists = [*_lists(build), *_in_variables(build, switches)]
    native = [it for it in lists if it.value == "native"]
    native += [it for it in build.strings if it.value == "-arch=native" and it.is_sure]
    if native:
        yield Setting((f"{native[0].place} compiles for `native`, which here means `archs`.",))
    fixed = surest(_hard_coded(build, lists))
    dropped = [found for found in fixed if found.value < _oldest(variant)]
    if sure := [found for found in dropped if found.is_sure]:
        problem = (
            f"compiles for sm_{sure[0].value.sm}, which {variant.accelerator.title} has dropped"
        )
        older = ", or rename the target to cu126" if sure[0].value >= Arch(5, 0) else ""
        yield Caution(sure[0].place, problem, f"remove that, so that `archs` decides{older}")
    if kept := [found for found in fixed if found not in dropped]:
        # Torch adds no GPU to flags that name one, and the audit holds the wheel to `archs`.
        is_sure = all(found.is_sure for found in kept)
        archs = [str(arch) for arch in parse_archs(str(found.value) for found in kept)]
        verb = "names them itself" if is_sure else "may name these itself; `archs` has to agree"
        comment = f"The GPUs to compile for. {kept[0].place} {verb}."
        yield Setting((comment,), "archs", archs, is_live=is_sure)
    else:
        comment = "The GPUs to compile for. These are the default; fewer compile faster."
        yield Setting((comment,), "archs", [str(arch) for arch in default], is_live=False)


def _oldest(variant: Variant) -> Arch:
    cuda = variant.accelerator.version if isinstance(variant.accelerator, Cuda) else Version("0")
    return parse_archs([tables.for_version("oldest-archs", cuda) or "3.5"])[0]


def without_dropped(listed: str, variant: Variant) -> str:
    """A list of GPUs, in its own spelling, less those that the variant cannot compile for."""
    separator = next((mark for mark in ";," if mark in listed), " ")
    words = listed.split(separator)
    return separator.join(
        it for it in words if min(_parse(it), default=Arch(99, 0)) >= _oldest(variant)
    )


def _parse(listed: str) -> list[Arch]:
    """In any spelling. What is not a GPU is left out."""
    archs: list[Arch] = []
    for word in re.split(r"[;,\s]+", listed):
        with contextlib.suppress(ValueError):
            archs += parse_archs([guess_arch(word) or ""])
    return archs


def _hard_coded(build: Build, lists: list[Found[str]]) -> Iterator[Found[Arch]]:
    flags = [replace(text, value=" ".join(_FLAG.findall(text.value))) for text in build.strings]
    for listed in (*lists, *flags):
        for arch in _parse(listed.value) if listed.value else ():
            yield Found(arch, listed.place, listed.reach)


def _in_variables(build: Build, switches: Sequence[Switch]) -> Iterator[Found[str]]:
    for switch in switches:
        if switch.role == "archs" and switch.kind is Kind.ENV:
            yield Found(build.situation.env.get(switch.name, switch.default or ""), switch.place)


def _lists(build: Build) -> Iterator[Found[str]]:
    """Lists of GPUs that are put in place of the one that torchwheel gives."""
    for visit in build.given_as("TORCH_CUDA_ARCH_LIST"):
        is_assigned = isinstance(visit.script.parents[visit.node], ast.Assign)
        if is_assigned and visit.reach is Reach.ALWAYS:
            yield Found(visit.values.text(visit.node) or "", visit.place)
    for command in build.commands("set", "set_target_properties", "set_property"):
        if command.reach is not Reach.ALWAYS or "CACHE" in command.arguments:
            continue
        if command.arguments[:1] in {("CMAKE_CUDA_ARCHITECTURES",), ("TORCH_CUDA_ARCH_LIST",)}:
            yield Found(" ".join(command.arguments[1:]), command.place)
        yield Found(command.after("CUDA_ARCHITECTURES"), command.place)
