"""Read a project that has no configuration yet, and propose its targets."""

from dataclasses import dataclass
from pathlib import Path

from torchwheel.errors import UsageError
from torchwheel.init.torch_choice import Choice, choose_torch
from torchwheel.plan import Project
from torchwheel.plan.project import default_pyproject, read_project
from torchwheel.system.git import Checkout
from torchwheel.variants import CPU, Variant, plain_name
from torchwheel.variants.names import ACCELERATORS


@dataclass(frozen=True)
class Proposal:
    """One target to write."""

    variant: Variant
    project: Project
    torch: Choice

    @property
    def names_its_variant(self) -> bool:
        """Whether the distribution already ends in `-cpu` or `-cuNNN`."""
        return _variant_in(self.project.name) is not None


def propose_targets(folder: Path) -> list[Proposal]:
    """A cpu target, a GPU one, or both. Raises UsageError if there is no project in `folder`."""
    proposals = []
    cpu = _read(folder, CPU.accelerator.family)
    if cpu.declared_in.is_file():
        proposals.append(Proposal(CPU, cpu, choose_torch(cpu)))
    for kind in (kind for kind in ACCELERATORS if kind.is_on_pypi):
        project = _read(folder, kind.family)
        if not project.declared_in.is_file():
            continue
        torch = choose_torch(project)
        variants = filter(None, (torch.variant, _variant_in(project.name)))
        named = [variant for variant in variants if variant.accelerator.family == kind.family]
        if named or project.pyproject != cpu.pyproject or _has_files(folder, kind.source_suffixes):
            proposals.append(Proposal(named[0] if named else torch.on_pypi, project, torch))
    if not proposals:
        raise _no_project(folder)
    return proposals


def _read(folder: Path, family: str) -> Project:
    pyproject = default_pyproject(folder, family)
    try:
        return read_project(folder, pyproject)
    except ValueError as error:
        assert pyproject
        raise UsageError(f"{pyproject.name}: {error}", fix="correct it and run again") from None


def _variant_in(name: str | None) -> Variant | None:
    ending = name.removeprefix(plain_name(name))[1:] if name else ""
    return Variant(ending.lower()) if ending else None


def _has_files(folder: Path, suffixes: tuple[str, ...]) -> bool:
    checkout = Checkout.scan(folder, folder)
    sources = (checkout.top / name for name in checkout.files if name.endswith(suffixes))
    return any(source.is_relative_to(folder) for source in sources)


def _no_project(folder: Path) -> UsageError:
    patterns = ("*/pyproject*.toml", "*/setup.py")
    below = sorted({path.parent.name for pattern in patterns for path in folder.glob(pattern)})
    hint = f", perhaps {' or '.join(below)}" if below else ""
    return UsageError(
        f"{folder} has no pyproject.toml, pyproject_cpu.toml, pyproject_cuda.toml or setup.py",
        fix=f"run this in the extension's folder{hint}; or in an empty one, to start a project",
    )
