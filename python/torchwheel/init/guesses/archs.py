"""The GPUs of a target, and what a build does about them by itself."""

import ast
import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from torchwheel.init import tables
from torchwheel.init.evidence import Caution, Found, Place, Reach, Setting, surest
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.switches import Kind, Switch
from torchwheel.variants import Arch, Cuda, Variant, parse_archs
from torchwheel.variants.archs import guess_arch

_FLAG = re.compile(r"(?:code=\W?|-arch[= ]|architecture=)((?:sm|compute)_\d{2,3}[af]?)\b")
_MOST_GPUS = 30
_OLDEST_MANAGED = Version("12.4")  # the first nvcc that takes gcc 13
_QUESTIONS = ("cuda.is_available", "get_device_capability", "get_device_properties")


def guess(
    build: Build, switches: Sequence[Switch], variant: Variant, default: Sequence[Arch]
) -> Iterator[Setting | Caution]:
    for visit in build.visits:
        if visit.script.dotted(visit.node).endswith(_QUESTIONS):
            answer = "A build answers is_available() and the capability from `archs`."
            yield Setting((f"{visit.place} asks for a GPU. {answer}",))
            break
    native = [it for it in _lists(build, switches) if it.value == "native"]
    native += [it for it in build.strings if it.value == "-arch=native" and it.is_sure]
    if native:
        yield Setting((f"{native[0].place} compiles for `native`, which here means `archs`.",))
    if isinstance(variant.accelerator, Cuda) and variant.accelerator.version < _OLDEST_MANAGED:
        problem = f"gets {variant.accelerator.title}, which is too old for torchwheel's compilers"
        fix = 'allow torch 2.4 or later, or set toolchain = "host" and install that CUDA yourself'
        yield Caution(Place(build.pyproject_name), problem, fix)
    fixed = hard_coded(build, switches)
    if sure := [it for it in fixed if it.is_sure and it.value < oldest(variant)]:
        problem = (
            f"compiles for sm_{sure[0].value.sm}, which {variant.accelerator.title} has dropped"
        )
        older = ", or rename the target to cu126" if sure[0].value >= Arch(5, 0) else ""
        yield Caution(sure[0].place, problem, f"remove that, so that `archs` decides{older}")
    kept = [found for found in fixed if found.value >= oldest(variant)]
    yield from _own_variables(build, switches, is_settled=any(it.is_sure for it in kept))
    # Torch adds no GPU to flags that name one, and the audit holds the wheel to `archs`.
    if sure := [found for found in kept if found.is_sure]:
        comments = [f"The GPUs to compile for. {sure[0].place} names them itself."]
        if more := [found for found in kept if not found.is_sure]:
            comments.append(f"{more[0].place} may add {', '.join(_sorted(more))}.")
        yield Setting(tuple(comments), "archs", _sorted(sure))
    elif kept:
        doubt = f"{kept[0].place} may name these itself; `archs` has to agree"
        comment = f"The GPUs to compile for. {doubt}."
        yield Setting((comment,), "archs", _sorted(kept), is_live=False)
    else:
        comment = "The GPUs to compile for. These are the default; fewer compile faster."
        yield Setting((comment,), "archs", [str(arch) for arch in default], is_live=False)


def _sorted(archs: list[Found[Arch]]) -> list[str]:
    return [str(arch) for arch in parse_archs(str(found.value) for found in archs)]


def _own_variables(
    build: Build, switches: Sequence[Switch], *, is_settled: bool
) -> Iterator[Setting | Caution]:
    """Torch and CMake are given `archs`. A script that runs nvcc itself has only its variable."""
    for switch in (it for it in switches if it.role == "archs" and it.kind is Kind.ENV):
        advice = "If you set it in `env`, `archs` has to agree."
        yield Setting((f"The build reads {switch.name} ({switch.place}). {advice}",))
        if not is_settled and not build.cuda_code and build.tree.own(".cu"):
            problem = f"takes its GPUs from {switch.name}, so the wheel may lack some of `archs`"
            yield Caution(switch.place, problem, "set it in `env`, and `archs` to the same GPUs")


def oldest(variant: Variant) -> Arch:
    cuda = variant.accelerator.version if isinstance(variant.accelerator, Cuda) else Version("0")
    return parse_archs([tables.for_version("oldest-archs", cuda) or "3.5"])[0]


def without_dropped(listed: str, variant: Variant) -> str:
    """A list of GPUs, in its own spelling, less those that the variant cannot compile for."""
    separator = next((mark for mark in ";," if mark in listed), " ")
    words = listed.split(separator)
    return separator.join(
        it for it in words if min(_parse(it), default=Arch(99, 0)) >= oldest(variant)
    )


def _parse(listed: str) -> list[Arch]:
    """In any spelling. What is not a GPU is left out."""
    archs: list[Arch] = []
    for word in re.split(r"[;,\s]+", listed):
        with contextlib.suppress(ValueError):
            archs += parse_archs([guess_arch(word) or ""])
    return archs


def hard_coded(build: Build, switches: Sequence[Switch]) -> list[Found[Arch]]:
    """The GPUs that the build names itself."""
    texts = [*build.strings, *_in_loops(build)]
    flags = [replace(text, value=" ".join(_FLAG.findall(text.value))) for text in texts]
    flags += [value for flag, value in itertools.pairwise(texts) if flag.value == "-arch"]
    return surest(
        Found(arch, listed.place, listed.reach)
        for listed in (*_lists(build, switches), *flags)
        if listed.value
        for arch in _parse(listed.value)
    )


def _in_loops(build: Build) -> Iterator[Found[str]]:
    """What an f-string gives for each item of the loop around it."""
    for visit in (it for it in build.visits if isinstance(it.node, ast.JoinedStr)):
        loop: ast.AST | None = visit.node
        while loop and not isinstance(loop, ast.For | ast.comprehension):
            outer = visit.script.parents.get(loop)
            loop = loop.generators[0] if isinstance(loop, ast.ListComp) else outer
        if isinstance(loop, ast.For | ast.comprehension) and isinstance(loop.target, ast.Name):
            items = visit.values.of(loop.iter)
            for item in items[:_MOST_GPUS] if isinstance(items, tuple) else ():
                text = visit.values.text(visit.node, {loop.target.id: item})
                yield Found(text or "", visit.place, visit.reach)


def _lists(build: Build, switches: Sequence[Switch]) -> Iterator[Found[str]]:
    """Lists of GPUs that are put in place of the one that torchwheel gives."""
    for switch in switches:
        if switch.role == "archs" and switch.kind is Kind.ENV:
            yield Found(build.situation.env.get(switch.name, switch.default or ""), switch.place)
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
