"""Whether the wheel's GPU libraries and GPU code are those of its variant."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

from torchwheel.audit.gpus import with_gpu_code
from torchwheel.audit.linking import symbols
from torchwheel.audit.linking.gaps import GapKind
from torchwheel.audit.subject import AuditedWheel
from torchwheel.audit.torches import Torch
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding
from torchwheel.variants import CPU, Arch, Cuda, GfxArch, GpuArch, Rocm
from torchwheel.variants.library_names import as_on_linux
from torchwheel.wheel.gpu_code import Container
from torchwheel.wording import counted


def other_major(wheel: AuditedWheel) -> Iterator[Finding]:
    for member, wants in wheel.wants(GapKind.TORCH_LIBRARY).items():
        clashes = {
            (name, other, build)
            for name, builds in wants.items()
            for build in builds
            if symbols.is_gpu_runtime(name) and (other := _counterpart(name, wheel.torches[build]))
        }
        if builds := sorted({build for *_, build in clashes}):
            message = f"was built with another CUDA major than torch {wheel.spell(builds)}"
            details = sorted({f"{name}  (torch provides {other})" for name, other, _ in clashes})
            yield finding("cuda-major", member, message, details, builds)


def _counterpart(library: str, torch: Torch) -> str | None:
    """What this torch has in place of a library such as libcudart.so.12."""
    stem, _, version = as_on_linux(library).partition(".so.")
    cuda = torch.build.variant.accelerator
    if not version or not isinstance(cuda, Cuda):
        return None
    if stem == "libcudart":
        major = str(cuda.version.major)
        return None if version == major else library.replace(version, major)
    return next((it for it in torch.by_name if as_on_linux(it).startswith(f"{stem}.so.")), None)


def in_cpu_wheel(wheel: AuditedWheel) -> Iterator[Finding]:
    for binary in wheel.contents.libraries if wheel.claims.variant == CPU else ():
        if names := [n for n in binary.native.needed if symbols.needs_gpu(symbols.unhashed(n))]:
            message = f"needs {', '.join(names)}, though the wheel is a cpu one"
            yield finding("cuda-in-cpu-wheel", binary.member, message)


def device_code(wheel: AuditedWheel) -> Iterator[Finding]:
    contents, variant = wheel.contents, wheel.contents.variant
    if not variant or not variant.accelerator.has_gpu or contents.is_parent:
        return
    held = {family for it in contents.members if it.native for family in it.native.code_families}
    if variant.accelerator.family not in held:
        code = f"code for {variant.accelerator.brand}" if held else "code"
        article = "an" if variant.accelerator.family == "xpu" else "a"
        message = f"the wheel is {article} {variant} one, but holds no GPU {code}"
        yield finding("no-device-code", None, message)


def promised_archs(wheel: AuditedWheel) -> Iterator[Finding]:
    archs = wheel.claims.archs
    for alternatives in (
        with_gpu_code(wheel.contents, wheel.spare, archs[0].family) if archs else ()
    ):
        # What was vendored is someone else's code, built for their archs.
        if next(iter(alternatives)).path.parts[0].endswith(".libs"):
            continue
        for arch in archs:
            faults = [[*_promised(it.member, code, arch)] for it, code in alternatives.items()]
            if all(faults):
                yield from itertools.chain(*faults)


def _promised(member: str, code: Mapping[Container, int], arch: GpuArch) -> Iterator[Finding]:
    if isinstance(arch, Arch):
        yield from _promised_for_cuda(member, code, arch)
    elif isinstance(arch, GfxArch):
        lacking = sum(number for archs, number in code.items() if not _has_gfx(archs, arch))
        if lacking:
            total = counted(sum(code.values()), "group")
            yield finding(
                "missing-arch", member, f"lacks {arch} in {lacking} of its {total} of kernels"
            )


def _has_gfx(archs: Container, wanted: GfxArch) -> bool:
    """Code that serves the same GPUs keeps the promise: a generic target's, or one in any mode."""
    if wanted.is_intermediate:
        return wanted in archs
    native = [it for it in archs if not it.is_intermediate]
    gpus = (GfxArch(processor, wanted.features) for processor in wanted.processors)
    return all(any(Rocm().runs(it, gpu) for it in native) for gpu in gpus)


def _promised_for_cuda(member: str, code: Mapping[Container, int], arch: Arch) -> Iterator[Finding]:
    cubin, ptx = replace(arch, ptx=False), replace(arch, ptx=True)
    total = counted(sum(code.values()), "group")
    states = [(_has(archs, cubin), _has(archs, ptx), number) for archs, number in code.items()]
    if number := sum(n for has_cubin, has_ptx, n in states if not has_cubin and not has_ptx):
        message = f"lacks {cubin} in {number} of its {total} of kernels"
        yield finding("missing-arch", member, message)
    if number := sum(n for has_cubin, has_ptx, n in states if arch.ptx and has_cubin > has_ptx):
        message = f"lacks the PTX of {arch} in {number} of its {total} of kernels"
        yield finding("missing-arch", member, message)
    if number := sum(n for has_cubin, has_ptx, n in states if has_ptx > has_cubin):
        message = f"has {cubin} only as PTX in {number} of its {total} of kernels"
        yield finding("ptx-only-arch", member, message)


def _has(archs: Container, wanted: Arch) -> bool:
    """A cubin for 9.0a keeps a promise of 9.0, as it serves the same GPUs. Its PTX does not."""
    suffixes = [wanted.suffix] if wanted.suffix or wanted.ptx else ["", "a", "f"]
    return any(replace(wanted, suffix=suffix) in archs for suffix in suffixes)
