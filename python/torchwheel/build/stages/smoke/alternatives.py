"""Of libraries that stand in for each other, the package loads one. The rest may not load here."""

import re
import signal
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePosixPath

from torchwheel.build.stages.smoke.installed import Attempt, Installed
from torchwheel.build.stages.smoke.layout import own_libraries
from torchwheel.variants import Cuda, Provider, Rocm, facts
from torchwheel.wheel.alternatives import groups_of, purpose_of, releases_of
from torchwheel.wheel.built import Wheel

_OF_AN_ACCELERATOR = re.compile(r"_*(cu|nv|hip|roc)|_Z.*(2at|3c10)(4cuda|3hip|3xpu)")
_CUDA_RELEASE = re.compile(r"(?i)(?<![a-z])cu(?:da)?[-_]?(\d\d)[._]?(\d?)")


@dataclass(frozen=True)
class Alternatives:
    """Those of one wheel, by their paths in site-packages."""

    groups: list[set[str]]
    releases: dict[str, tuple[int, ...]]  # of torch, for each library that is reserved for one

    @classmethod
    def of(cls, wheel: Wheel) -> "Alternatives":
        libraries = own_libraries(wheel)
        groups = [set(map(str, group)) for group in groups_of(libraries)]
        return cls(groups, {str(path): it for path, it in releases_of(libraries).items()})

    def to(self, library: str) -> set[str]:
        """Those that can be loaded in its place."""
        others = {other for group in self.groups if library in group for other in group}
        if release := self.releases.get(library):
            others |= {other for other, its in self.releases.items() if its != release}
        return others - {library}

    def excuse(self, installed: Installed, load: Attempt, usable: Collection[str]) -> str | None:
        """Why a failed load is no fault: it is for another machine, and one of `usable` is not."""
        if self.to(load["name"]).isdisjoint(usable):
            return None
        return self.purpose_unmet(installed, load)

    def purpose_unmet(self, installed: Installed, load: Attempt) -> str | None:
        """What an alternative is for, if it failed for the lack of just that."""
        name, torch = load["name"], installed.venv.source.torch
        if not (load["error"] and self.to(name)):
            return None
        release = self.releases.get(name, ())
        if release != torch.release.release[: len(release)]:
            return f"it is for torch {'.'.join(map(str, release))}"
        if load["signal"] == signal.SIGILL:
            return "it is for a processor with more instructions"
        purpose, accelerator = purpose_of(PurePosixPath(name)), torch.variant.accelerator
        family = "rocm" if purpose.machine.startswith("gfx") else purpose.family
        absent = load["absent_libraries"]
        if family == "cuda" and isinstance(accelerator, Rocm) and not any(map(_is_cudas, absent)):
            family = "rocm"  # a ROCm build of `_ops_cuda.so` keeps that name
        lacking = absent + [it for it in load["undefined"] if _OF_AN_ACCELERATOR.match(it)]
        if family not in {"", "cpu", accelerator.family} and lacking:
            return f"it is for {family}, and needs {lacking[0]}"
        if isinstance(accelerator, Cuda) and lacking and all(map(_is_cudas, absent)):
            own = map(str, accelerator.version.release)
            named = _CUDA_RELEASE.findall(name)[-1:] or [("", "")]
            if any(part not in {"", its} for part, its in zip(named[0], own, strict=False)):
                return f"it is for another CUDA, and needs {lacking[0]}"
        return None

    def holding_one(self, modules: Collection[str]) -> list[str]:
        """The modules that are named for one alternative, or lie in a folder that is."""
        named = groups_of(PurePosixPath(it.replace(".", "/")) for it in modules if self.groups)
        wrappers = (path for group in named for path, its in group.items() if not its.is_plain)
        folders = {".".join(path.parts) + "." for path in wrappers}
        for group in self.groups:
            parents = {PurePosixPath(library).parent for library in group}
            for folder in parents:
                is_innermost = all(folder not in other.parents for other in parents)
                if len(parents) > 1 and is_innermost and len(folder.parts) > 1:
                    folders.add(".".join(folder.parts) + ".")
        return [module for module in modules if f"{module}.".startswith(tuple(folders))]


def _is_cudas(library: str) -> bool:
    is_a_gpus = Provider.GPU_RUNTIME.provides(library) or Provider.DRIVER.provides(library)
    return is_a_gpus and not facts.family_of_library(library)
