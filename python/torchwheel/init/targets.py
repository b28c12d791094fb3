"""Read a project that has no configuration yet, and propose its targets."""

from dataclasses import dataclass
from pathlib import Path

from torchwheel.errors import UsageError
from torchwheel.init.evidence import Found
from torchwheel.init.guesses import archs, cuda, stable_abi
from torchwheel.init.guesses.switches import Decision, decide, situation_of
from torchwheel.init.guesses.torch_choice import Choice, choose_torch
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.declared import Declared
from torchwheel.init.reading.script import Scripts
from torchwheel.init.reading.situation import Situation
from torchwheel.init.reading.switches import Switch, find_switches
from torchwheel.init.reading.tree import Tree
from torchwheel.plan import Project
from torchwheel.plan.project import default_pyproject, read_project
from torchwheel.variants import CPU, Arch, Variant, host, plain_name
from torchwheel.variants.names import ACCELERATORS


@dataclass(frozen=True)
class Proposal:
    """One target to write. `build` is how the project builds once the decisions are set."""

    variant: Variant
    torch: Choice
    declared: Declared
    switches: list[Switch]
    decisions: list[Decision]
    build: Build

    @property
    def project(self) -> Project:
        return self.build.project

    @property
    def archs(self) -> tuple[Arch, ...]:
        archs = self.variant.accelerator.default_archs([self.torch.release], host())
        return tuple(Arch.among(archs))

    @property
    def names_its_variant(self) -> bool:
        """Whether the distribution already ends in `-cpu` or `-cuNNN`."""
        return _variant_in(self.project.name) is not None

    @property
    def needs_cuda(self) -> Found[str] | None:
        return cuda.needed_at(self.build, self.declared.build)


def propose_targets(folder: Path) -> list[Proposal]:
    """A cpu target, a GPU one, or both. Raises UsageError if there is no project in `folder`."""
    cpu = _read(folder, CPU.accelerator.family)
    gpus = {kind: _read(folder, kind.family) for kind in ACCELERATORS if kind.is_on_pypi}
    if not any(project.declared_in.is_file() for project in (cpu, *gpus.values())):
        raise _no_project(folder)
    scripts, proposals = Scripts(Tree(folder)), []
    for kind, project in gpus.items():
        if not project.declared_in.is_file():
            continue
        declared, torch = _survey(scripts, project, gpu=True)
        variants = filter(None, (torch.variant, _variant_in(project.name)))
        named = [variant for variant in variants if variant.accelerator.family == kind.family]
        is_apart = project.pyproject != cpu.pyproject
        if named or is_apart or cuda.is_compiled(declared.build, kind):
            proposal = _propose(named[0] if named else torch.usual_variant, declared, torch)
            proposals.append(proposal if named else _with_its_gpus(proposal))
    if cpu.declared_in.is_file():
        proposal = _propose(CPU, *_survey(scripts, cpu, gpu=False))
        if not (proposal.needs_cuda and any(it.project == cpu for it in proposals)):
            proposals.insert(0, proposal)
    return proposals


def _survey(scripts: Scripts, project: Project, *, gpu: bool) -> tuple[Declared, Choice]:
    declared = Declared(Build(scripts, project, Situation()))
    return declared, choose_torch(declared, stable_abi.declared_floor(declared.build), gpu=gpu)


def _propose(variant: Variant, declared: Declared, torch: Choice) -> Proposal:
    found = find_switches(declared.build)
    decisions = decide(declared.build, found, variant)
    build = declared.build.under(situation_of(decisions, gpu=variant.accelerator.has_gpu))
    return Proposal(variant, torch, declared, found, decisions, build)


def _with_its_gpus(proposal: Proposal) -> Proposal:
    """With an older torch, if the build insists on a GPU that this one's CUDA has dropped."""
    declared = proposal.declared
    sure = (it for it in archs.hard_coded(proposal.build, proposal.switches) if it.is_sure)
    arch = min(sure, key=lambda found: found.value, default=None)
    if not arch or arch.value >= archs.oldest(proposal.variant):
        return proposal
    torch = choose_torch(declared, stable_abi.declared_floor(declared.build), gpu=True, arch=arch)
    return _propose(torch.usual_variant, declared, torch)


def _read(folder: Path, family: str) -> Project:
    pyproject = default_pyproject(folder, family)
    try:
        return read_project(folder, pyproject)
    except (ValueError, RecursionError) as error:
        assert pyproject
        raise UsageError(f"{pyproject.name}: {error}", fix="correct it and run again") from None


def _variant_in(name: str | None) -> Variant | None:
    ending = name.removeprefix(plain_name(name, CPU))[1:] if name else ""
    return Variant(ending.lower()) if ending else None


def _no_project(folder: Path) -> UsageError:
    patterns = ("*/pyproject*.toml", "*/setup.py")
    below = sorted({path.parent.name for pattern in patterns for path in folder.glob(pattern)})
    hint = f", perhaps {' or '.join(below)}" if below else ""
    return UsageError(
        f"{folder} has no pyproject.toml, pyproject_cpu.toml, pyproject_cuda.toml or setup.py",
        fix=f"run this in the extension's folder{hint}; or in an empty one, to start a project",
    )
