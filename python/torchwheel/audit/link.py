"""The other half of the link check: resolve what is left against one torch."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from torchwheel.audit import policy, symbols
from torchwheel.audit.choice import Chooser, Group
from torchwheel.audit.claims import Claims
from torchwheel.audit.gaps import Gap, GapKind, Linked
from torchwheel.audit.scopes import Scope
from torchwheel.audit.table import shipped
from torchwheel.audit.torches import Library, Torch
from torchwheel.variants import Provider, TorchBuild, facts
from torchwheel.wheel.elf import Needed

NO_TORCH = Torch(TorchBuild.parse("0+none"), ())


def link(scopes: Sequence[Scope], groups: Sequence[Group], torch: Torch, claims: Claims) -> Linked:
    accelerator = torch.build.variant.accelerator
    family = accelerator.family
    # A cpu torch does judge CUDA's libraries: some packages open them whatever the torch.
    foreign = {
        it
        for it, own in claims.reserved.items()
        if own != family and (own != "cuda" or accelerator.is_apart)
    }
    serving = [
        it for it in scopes if it.binary.serves(torch.build.release) and it.binary not in foreign
    ]
    gaps = {scope.binary: [*_Resolver(scope, torch, claims).gaps()] for scope in serving}
    linked = Chooser(gaps, {it.binary: it.brings for it in scopes}, family).settle(groups)
    linked = replace(linked, unused=linked.unused | foreign)
    backed = {binary for group in groups if not all(it.release for it in group) for binary in group}
    is_tied = any(scope.binary.release and scope.binary not in backed for scope in scopes)
    if is_tied and not any(binary.release for binary in gaps):
        return replace(linked, gaps=[*linked.gaps, Gap(GapKind.NO_FOLDER, "", "")])
    return linked


def link_alone(
    scopes: Sequence[Scope], groups: Sequence[Group], claims: Claims, *, uses_torch: bool
) -> Linked:
    """What can be said with no torch to link against, because it is unknown or not used."""
    gaps = {
        it.binary: _without_torch(_Resolver(it, NO_TORCH, claims).gaps(), uses_torch=uses_torch)
        for it in scopes
    }
    family = claims.accelerator.family if claims.accelerator else "cpu"
    return Chooser(gaps, {it.binary: it.brings for it in scopes}, family).settle(groups)


def _without_torch(gaps: Iterable[Gap], *, uses_torch: bool) -> list[Gap]:
    if uses_torch:
        kinds = {GapKind.OTHER_LIBRARY, GapKind.ASTRAY, GapKind.DRIVER}
        return [g for g in gaps if g.kind in kinds and not Provider.OPENMP.provides(g.name)]
    as_other = {
        GapKind.TORCH_LIBRARY: GapKind.OTHER_LIBRARY,
        GapKind.TORCH_SYMBOL: GapKind.OTHER_SYMBOL,
    }
    return [
        g._replace(kind=as_other.get(g.kind, g.kind)) for g in gaps if g.kind != GapKind.BORROWED
    ]


@dataclass(frozen=True)
class _Resolver:
    scope: Scope
    torch: Torch
    claims: Claims
    _found: set[int] = field(default_factory=set)

    def gaps(self) -> Iterator[Gap]:
        scope, member = self.scope, self.scope.binary.member
        yield from (
            Gap(GapKind.ASTRAY, member, n) for n in scope.astray if n not in self.torch.by_name
        )
        for name in scope.needs:
            if kind := self._absent.get(name):
                yield Gap(kind, member, name)
        for name, version in scope.imports.items():
            if kind := self._symbol(name, version):
                yield Gap(kind, member, name)

    @functools.cached_property
    def _loaded(self) -> list[Library]:
        linked = self.torch.loaded_by([*self.scope.outside, *self.scope.astray])
        loaded = {library.name: library for library in (*self.torch.global_scope, *linked)}
        # Torch's come first, as they define the most, and libtorch_python last, as it is special.
        return sorted(
            loaded.values(), key=lambda it: (it.name == "libtorch_python.so", it.package != "torch")
        )

    @functools.cached_property
    def _absent(self) -> dict[str, GapKind]:
        """The libraries that neither the wheel, this torch nor the system has."""
        names = self.scope.outside - self.torch.by_name.keys() - policy.system_libraries()
        return {name: self._kind_of_library(name) for name in names}

    @functools.cached_property
    def _unread(self) -> set[str]:
        """The libraries in scope that could define anything, because their exports are unknown."""
        others = {name for name, kind in self._absent.items() if kind is GapKind.OTHER_LIBRARY}
        system = self.scope.outside & policy.system_libraries()
        return others | (
            system - {library.name for library in shipped(self.claims.platform).system}
        )

    def _kind_of_library(self, name: str) -> GapKind:
        if Provider.DRIVER.provides(name):
            return GapKind.DRIVER
        if symbols.is_gpu_runtime(name) or self._comes_with_its_torch(name):
            is_required = (
                shipped(self.claims.platform).packages_with(name) & self.claims.dependencies
            )
            return GapKind.OTHER_LIBRARY if is_required else GapKind.TORCH_LIBRARY
        return GapKind.TORCH_LIBRARY if Provider.TORCH.provides(name) else GapKind.OTHER_LIBRARY

    def _comes_with_its_torch(self, library: str) -> bool:
        own = self.claims.accelerator
        return any(fnmatchcase(library, it) for it in facts.also_brought(own.family if own else ""))

    def _symbol(self, name: str, version: Needed | None) -> GapKind | None:
        # Names that the same libraries of the table export fare alike, and nearly all are found.
        mask = shipped(self.claims.platform).mask(name)
        if mask in self._found or (version and version.library in self._absent):
            return None
        known = shipped(self.claims.platform).exporters(name)
        if system := [library.name for library in known if not library.package]:
            is_torchs_too = len(known) > len(system) or self.torch.exporters(name)
            return GapKind.BORROWED if "libstdc++.so.6" in system and is_torchs_too else None
        if owner := next((it for it in self._loaded if name in it.exports), None):
            is_bindings = owner.name == "libtorch_python.so"
            if not is_bindings and any(library is owner for library in known):
                self._found.add(mask)
            return GapKind.TORCH_PYTHON if is_bindings else None
        if any(library.name in self._absent for library in known):
            return None  # that library's absence is reported, and says it all
        return self._kind_of_undefined(name, is_known=bool(known or self.torch.exporters(name)))

    def _kind_of_undefined(self, name: str, *, is_known: bool) -> GapKind | None:
        if symbols.DRIVER.match(name):
            return None if GapKind.DRIVER in self._absent.values() else GapKind.DRIVER
        if symbols.GPU_RUNTIME.match(name) and any(map(symbols.is_gpu_runtime, self._absent)):
            return None
        looks_like_torchs = bool(symbols.SHIM.match(name) or symbols.GPU_RUNTIME.match(name))
        if (
            symbols.CLASSIC.match(name)
            or name.startswith("aoti_")
            or (is_known and looks_like_torchs)
        ):
            return GapKind.TORCH_SYMBOL
        if self._unread and not (is_known and symbols.MENTIONS_TORCH.search(name)):
            return None
        if is_known or looks_like_torchs:
            return GapKind.TORCH_SYMBOL
        # The driver's names were dealt with above. Any other absent library might define it.
        return None if self._absent.keys() - {symbols.DRIVER_LIBRARY} else GapKind.OTHER_SYMBOL
