"""Fit a target to its accelerator.

A top-level key is meant for the targets that it can apply to, and the others pass over it. The
same in a target's own table is a mistake.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from torchwheel.plan.config import guesses, values
from torchwheel.plan.config.model import Target
from torchwheel.variants import GpuArch


def fitted(target: Target, own: Mapping[str, object]) -> tuple[Target, dict[str, str]]:
    """`own` is its table. Also returns what is wrong, by key."""
    accelerator, mistakes = target.variant.accelerator, {}
    try:
        archs = _archs(target, own)
    except ValueError as error:
        archs, mistakes["archs"] = (), str(error)
    try:
        archs = _with_variable(target, archs, is_outranked="archs" in own and "env" not in own)
    except ValueError as error:
        mistakes["env"] = f"{accelerator.archs_variable}: {error}"

    platforms = tuple(it for it in target.platforms if it in accelerator.machines)
    if platforms != target.platforms and ("platforms" in own or not platforms):
        only = " and ".join(accelerator.machines)
        mistakes["platforms"] = (
            f'torch has {accelerator.brand} builds only for {only}; write platforms = ["{only}"] '
            "in the target's table"
        )
    if not accelerator.is_managed and str(own.get("toolchain")).strip().lower() == "managed":
        mistakes["toolchain"] = (
            f"torchwheel cannot install the compilers for {accelerator.brand}; remove the key, "
            "and the machine's own are used"
        )
    toolchain = target.toolchain if accelerator.is_managed else "host"
    return replace(target, archs=archs, platforms=platforms, toolchain=toolchain), mistakes


def stray_archs(
    archs: Sequence[GpuArch], targets: Sequence[Target], heirs: Sequence[Target]
) -> str | None:
    """Top-level archs for no target's GPU were meant for one of the `heirs` that got none."""
    families = {target.variant.accelerator.family for target in targets}
    stray = next((arch for arch in archs if arch.family not in families), None)
    bare = next((it for it in heirs if it.variant.accelerator.has_gpu and not it.archs), None)
    if not (stray and bare):
        return None
    own = bare.variant.accelerator
    return (
        f"no target is for the kind of GPU that {str(stray)!r} names; {bare.name} is for "
        f"{own.brand}, so name archs such as {guesses.examples(type(own))}"
    )


def _archs(target: Target, own: Mapping[str, object]) -> tuple[GpuArch, ...]:
    accelerator = target.variant.accelerator
    if "archs" not in own:
        return tuple(arch for arch in target.archs if arch.family == accelerator.family)
    if not accelerator.has_gpu:
        raise ValueError("a cpu target has no GPU archs; remove the key")
    return values.archs(own["archs"], accelerator)


def _with_variable(
    target: Target, archs: tuple[GpuArch, ...], *, is_outranked: bool
) -> tuple[GpuArch, ...]:
    """Torch's own variable in `env` says what `archs` would, and the wheel is held to it alike."""
    accelerator = target.variant.accelerator
    if is_outranked or not (text := target.env.get(accelerator.archs_variable)):
        return archs
    named = values.archs(text, accelerator)
    if archs and named != archs:
        raise ValueError("it names other GPUs than `archs`; keep only the key")
    return named
