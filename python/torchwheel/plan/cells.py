"""A cell, and the names and requirements that follow from it."""

from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from torchwheel.plan import placeholders
from torchwheel.plan.config.model import Target
from torchwheel.plan.project import Project
from torchwheel.variants import Accelerator, Platform, TorchBuild, plain_name, same_project
from torchwheel.variants.releases import requirement_for


@dataclass(frozen=True)
class Cell:
    """One target, for one torch release, on one Python and platform."""

    target: Target
    torch: TorchBuild
    python: str
    platform: Platform
    project: Project
    parent: Project | None = None
    # In a bundle: what is compiled for its wheel, oldest torch first. Those cells have none.
    parts: "tuple[Cell, ...]" = field(default=(), repr=False)

    @property
    def is_part(self) -> bool:
        """Whether it stands for a compilation that is to go into a bundle."""
        return self.target.bundle and not self.parts

    @property
    def as_part(self) -> "Cell":
        return replace(self, parts=())

    @property
    def bundled(self) -> tuple["Cell", ...]:
        """The cells of its Python that share its wheel, oldest torch first. It is among them."""
        return tuple(replace(part, parts=self.parts) for part in self.parts) or (self,)

    @property
    def on_each_torch(self) -> list["Cell"]:
        """Good for their names alone: one for each release that its bundle could hold."""
        releases = self.target.torch if self.parts else [self.torch.release]
        return [replace(self, torch=replace(self.torch, release=it)) for it in sorted(releases)]

    @property
    def is_bundled_alike(self) -> bool:
        """Whether `exclude` leaves the same releases to every Python that it leaves any to."""
        kept = {
            tuple(
                it.group for it in self.on_each_torch if not replace(it, python=python).is_excluded
            )
            for python in self.target.python
        }
        return len(kept - {()}) == 1

    @property
    def accelerator(self) -> Accelerator:
        return self.torch.variant.accelerator

    @property
    def projects(self) -> list[Project]:
        return [self.project, self.parent] if self.parent else [self.project]

    @property
    def pyprojects(self) -> list[Path]:
        return [project.pyproject.resolve() for project in self.projects if project.pyproject]

    @property
    def group(self) -> str:
        """Shared by the cells that differ only in Python, and so may share a wheel."""
        return self._stem + self._processor

    @property
    def wheel_group(self) -> str:
        """The same, or in a bundle, shared by those that differ in torch too."""
        return self.target.name + self._processor if self.parts else self.group

    @property
    def id(self) -> str:
        return self.id_for(self.python_tag)

    @property
    def python_tag(self) -> str:
        return f"cp{self.python.replace('.', '')}"

    def id_for(self, python_tag: str) -> str:
        """That of its group's cell on another Python, or with `*` a pattern of them all."""
        return f"{self._stem}-{python_tag}{self._processor}"

    @property
    def _stem(self) -> str:
        return f"{self.target.name}-torch{self.torch.release}"

    @property
    def _processor(self) -> str:
        return f"-{self.platform.machine}" if self.target.platforms else ""

    @property
    def is_cross(self) -> bool:
        """Whether it is for another processor, so that its Python runs under an emulator."""
        return not self.platform.is_host

    @property
    def names(self) -> tuple[str, ...]:
        """The words that select it."""
        # An id from before `platforms` was set still selects, and excludes, the same work.
        anywhere = self.id.removesuffix(self._processor)
        return (*dict.fromkeys((self.target.name, self._stem, self.group, anywhere, self.id)),)

    @property
    def is_excluded(self) -> bool:
        return any(map(self.matches, self.target.exclude))

    @property
    def distribution(self) -> str | None:
        """The wheel's name, unless only running `setup.py` can tell."""
        return self.rename(self.project.name) if self.project.name else None

    @property
    def suffix(self) -> str:
        if self.target.destination == "index":
            return ""
        if self.target.suffix is not None:
            return self.target.suffix
        is_plain = self.target.follows_pypi and not self.target.is_flavour
        return "" if is_plain else f"-{self.target.name}"

    @property
    def local_version(self) -> str | None:
        if self.target.destination != "index":
            return None
        on_torch = "" if self.parts else f".torch{self.torch.release}"
        return str(Version(f"0+{self.target.name}{on_torch}").local)

    @property
    def exact_torch(self) -> str:
        return f"torch=={self.torch.release}"

    @property
    def torch_requirement(self) -> str:
        """What the wheel requires, unless it turns out to link a GPU's library dynamically."""
        if self.parts:
            return requirement_for([part.torch.release for part in self.parts])
        floor = self.target.stable_abi
        return f"torch>={floor}" if floor else self.exact_torch

    @property
    def floor(self) -> TorchBuild | None:
        """The oldest torch that a stable-ABI wheel admits, unless that is the cell's own."""
        if not self.target.stable_abi:
            return None
        oldest = TorchBuild(Version(f"{self.target.stable_abi}.0"), self.torch.variant)
        return None if oldest == self.torch else oldest

    @property
    def variables(self) -> dict[str, str]:
        """What a project's build and tests are told."""
        target = self.target
        own = {
            "TORCHWHEEL_TARGET": target.variant.name,  # copies of the CMake helper take it for one
            "TORCHWHEEL_TORCH_VERSION": str(self.torch.release),
        }
        if target.is_flavour:
            own["TORCHWHEEL_FLAVOUR"] = target.name
        if self.is_cross:
            own["TORCHWHEEL_EMULATED"] = "1"
        if target.stable_abi:
            own["TORCHWHEEL_STABLE_ABI"] = str(target.stable_abi)
        return {**target.env, **own, **self.accelerator.build_variables(target.archs)}

    def matches(self, pattern: str) -> bool:
        return any(fnmatchcase(name, pattern.lower()) for name in self.names)

    def at(self, places: placeholders.Places) -> "Cell":
        """With its placeholders expanded."""
        return replace(self, target=placeholders.expanded(self.target, places))

    def is_extension(self, requirement: str, built_name: str | None = None) -> bool:
        """Whether a requirement names the extension, under any variant's name."""
        names = filter(None, (self.project.name, self.distribution, built_name))
        return any(same_project(Requirement(requirement).name, name) for name in names)

    def rename(self, declared: str) -> str:
        name = plain_name(declared, self.target.variant)
        # A pyproject may already carry a suffix of the user's own.
        return name.removesuffix(self.suffix) + self.suffix

    def applies(self, requirement: str) -> bool:
        """Whether a requirement's marker holds here, with no extra chosen."""
        return self.platform.needs(Requirement(requirement), self.python)

    def installs(self, wheel_name: str) -> bool:
        return self.platform.installs(parse_wheel_filename(wheel_name)[3], self.python)
