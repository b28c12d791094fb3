"""What one library lacks on one torch."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from torchwheel.audit.claims import Claims
from torchwheel.audit.linking import policy, symbols
from torchwheel.audit.linking.gaps import Gap, GapKind
from torchwheel.audit.linking.scopes import Scope
from torchwheel.audit.torches import Library, Torch
from torchwheel.audit.torches.table import Table, shipped
from torchwheel.variants import Provider, facts
from torchwheel.variants.platforms import System
from torchwheel.wheel.native import Needed, as_exported


def gaps_of(scope: Scope, torch: Torch, claims: Claims) -> list[Gap]:
    resolver = _Resolver if claims.platform.system is System.LINUX else _ByLibrary
    return [*resolver(scope, torch, claims, shipped(claims.platform)).gaps()]


@dataclass(frozen=True)
class _Resolver:
    """Looks for a symbol in every library that is loaded, as on Linux."""

    scope: Scope
    torch: Torch
    claims: Claims
    table: Table
    _found: set[int] = field(default_factory=set)

    def gaps(self) -> Iterator[Gap]:
        scope, member = self.scope, self.scope.binary.member
        yield from (
            Gap(GapKind.ASTRAY, member, n) for n in scope.astray if n not in self.torch.by_name
        )
        for name in scope.needs:
            if kind := self._absent.get(name):
                yield Gap(kind, member, name)
        yield from (Gap(GapKind.OTHER_SYMBOL, member, name) for name in scope.unmet)
        for name, needed in scope.imports.items():
            if kind := self._symbol(name, needed):
                yield Gap(kind, member, name)

    @functools.cached_property
    def _loaded(self) -> list[Library]:
        linked = self.torch.loaded_by([*self.scope.outside, *self.scope.astray])
        loaded = {library.name: library for library in (*self.torch.global_scope, *linked)}
        # Torch's come first, as they define the most, and libtorch_python last, as it is special.
        return sorted(loaded.values(), key=lambda it: (it.is_bindings, it.package != "torch"))

    @functools.cached_property
    def _absent(self) -> dict[str, GapKind]:
        """The libraries that neither the wheel, this torch nor the system has."""
        names, system = self.scope.outside - self.torch.by_name.keys(), self.claims.platform.system
        return {
            it: self._kind_of_library(it) for it in names if not policy.is_of_system(it, system)
        }

    @functools.cached_property
    def _unread(self) -> set[str]:
        """The libraries in scope that could define anything, because their exports are unknown."""
        others = {name for name, kind in self._absent.items() if kind is GapKind.OTHER_LIBRARY}
        if self.claims.platform.system is not System.LINUX:
            return others
        system = self.scope.outside & policy.system_libraries()
        return others | (system - {library.name for library in self.table.system})

    def _kind_of_library(self, name: str) -> GapKind:
        if Provider.DRIVER.provides(name):
            return GapKind.DRIVER
        if symbols.is_gpu_runtime(name) or self._comes_with_its_torch(name):
            is_required = self.table.packages_with(name) & self.claims.dependencies
            return GapKind.OTHER_LIBRARY if is_required else GapKind.TORCH_LIBRARY
        return GapKind.TORCH_LIBRARY if Provider.TORCH.provides(name) else GapKind.OTHER_LIBRARY

    def _comes_with_its_torch(self, library: str) -> bool:
        own = self.claims.accelerator
        return any(fnmatchcase(library, it) for it in facts.also_brought(own.family if own else ""))

    def _symbol(self, name: str, needed: Needed | None) -> GapKind | None:
        # Names that the same libraries of the table export fare alike, and nearly all are found.
        mask = self.table.mask(name)
        if mask in self._found or (needed and needed.library in self._absent):
            return None
        known = self.table.exporters(name)
        if system := [library.name for library in known if not library.package]:
            is_torchs_too = len(known) > len(system) or self.torch.exporters(name)
            return GapKind.BORROWED if "libstdc++.so.6" in system and is_torchs_too else None
        if owner := next((it for it in self._loaded if name in it.exports), None):
            if not owner.is_bindings and any(library is owner for library in known):
                self._found.add(mask)
            return GapKind.TORCH_PYTHON if owner.is_bindings else None
        if any(library.name in self._absent for library in known):
            return None  # that library's absence is reported, and says it all
        if self.torch.stands_in and not known and any(map(symbols.needs_gpu, self._absent)):
            return None  # it may be in such a library of a build that no table has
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


class _ByLibrary(_Resolver):
    """On Windows and macOS an import names its library, and no other will do."""

    def _symbol(self, name: str, needed: Needed | None) -> GapKind | None:
        if not needed:  # left to `-undefined dynamic_lookup`, or to be the first of several
            return super()._symbol(name, None)
        if not (library := self.torch.by_name.get(needed.library)):
            return None  # its absence is reported, or it is optional
        exported = as_exported(name)
        if exported.startswith("#") and Provider.TORCH.provides(library.name):
            return None  # the numbers are not kept, and the report says so
        if not any(exported in it.exports for it in self.torch.with_reexported(library)):
            return GapKind.TORCH_SYMBOL
        return GapKind.TORCH_PYTHON if library.is_bindings else None

    def _kind_of_undefined(self, name: str, *, is_known: bool) -> GapKind | None:
        """The system's exports are not known, but its names are C's or the C++ runtime's."""
        kind = super()._kind_of_undefined(name, is_known=is_known)
        return None if kind is GapKind.OTHER_SYMBOL and not symbols.OWN_CXX.match(name) else kind
