"""The second half of the link check: resolve against one torch what `scopes` has left."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from torchwheel.audit.claims import Claims
from torchwheel.audit.linking import symbols
from torchwheel.audit.linking.choice import Chooser, Group
from torchwheel.audit.linking.gaps import Gap, GapKind, Linked
from torchwheel.audit.linking.resolvers import gaps_of
from torchwheel.audit.linking.scopes import Scope
from torchwheel.audit.torches import Torch
from torchwheel.variants import CPU, TorchBuild

NO_TORCH = Torch(TorchBuild.parse("0+none"), ())


def link(
    scopes: Sequence[Scope],
    groups: Sequence[Group],
    torch: Torch,
    claims: Claims,
    *,
    is_named: bool = False,
) -> Linked:
    """`is_named` says that the user has asked about that release."""
    accelerator = torch.build.variant.accelerator
    family = accelerator.family
    # A cpu torch does judge CUDA's libraries: some packages open them whatever the torch.
    # But PyPI's does not, where it stands in, and compiled code opens one only for a GPU's tensor.
    foreign = {
        it
        for it, own in claims.reserved.items()
        if own != family
        and (own != "cuda" or accelerator.is_apart or torch.stands_in or it in claims.unnamed)
    }
    foreign -= {it for scope in scopes if scope.binary not in foreign for it in scope.brings}
    serving = [
        it for it in scopes if it.binary.serves(torch.build.release) and it.binary not in foreign
    ]
    gaps = {scope.binary: gaps_of(scope, torch, claims) for scope in serving}
    linked = Chooser(gaps, {it.binary: it.brings for it in scopes}, family).settle(groups)
    linked = replace(linked, unused=linked.unused | foreign)
    if torch.stands_in and not is_named and claims.variant != CPU:
        linked = replace(linked, gaps=[*map(_left_to_a_gpu_build, linked.gaps)])
    backed = {binary for group in groups if not all(it.release for it in group) for binary in group}
    is_tied = any(scope.binary.release and scope.binary not in backed for scope in scopes)
    if is_tied and not any(binary.release for binary in gaps):
        return replace(linked, gaps=[*linked.gaps, Gap(GapKind.NO_FOLDER, "", "")])
    return linked


def _left_to_a_gpu_build(gap: Gap) -> Gap:
    is_gpus = gap.kind is GapKind.TORCH_LIBRARY and symbols.needs_gpu(gap.name)
    return gap._replace(kind=GapKind.GPU_TORCH) if is_gpus else gap


def link_alone(
    scopes: Sequence[Scope], groups: Sequence[Group], claims: Claims, *, uses_torch: bool
) -> Linked:
    """What can be said with no torch to link against, because it is unknown or not used."""
    gaps = {
        it.binary: _without_torch(gaps_of(it, NO_TORCH, claims), uses_torch=uses_torch)
        for it in scopes
    }
    family = claims.accelerator.family if claims.accelerator else "cpu"
    return Chooser(gaps, {it.binary: it.brings for it in scopes}, family).settle(groups)


def _without_torch(gaps: Iterable[Gap], *, uses_torch: bool) -> list[Gap]:
    if uses_torch:
        kinds = {GapKind.OTHER_LIBRARY, GapKind.ASTRAY, GapKind.DRIVER}
        return [g for g in gaps if g.kind in kinds and not symbols.is_torchs_openmp(g.name)]
    as_other = {
        GapKind.TORCH_LIBRARY: GapKind.OTHER_LIBRARY,
        GapKind.TORCH_SYMBOL: GapKind.OTHER_SYMBOL,
    }
    return [
        g._replace(kind=as_other.get(g.kind, g.kind)) for g in gaps if g.kind != GapKind.BORROWED
    ]
