"""Word a project's first `torchwheel.toml`.

Of the project's own text, only parsed versions and variable names get into it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from torchwheel.init.targets import Proposal
from torchwheel.variants import RUNNING_PYTHON, Variant

_READS = {
    "setup.py": r"""(?:getenv\(|environ\.get\(|environ\[)\s*["']([A-Z][A-Z0-9_]*)["']""",
    "CMakeLists.txt": r"ENV\{([A-Z][A-Z0-9_]*)\}",
}
_OFF = re.compile(r"(\w+_)?((NO|DISABLE|SKIP|WITHOUT)_CUDA|ONLY_CPU|CPU_ONLY|FORCE_CPU)")
_ON = re.compile(r"(\w+_)?(BUILD|ENABLE|FORCE|USE|WITH)_CUDA")
_ARCHS = re.compile(r"(?!TORCH_CUDA_ARCH_LIST$)\w*(CUDA|GPU)_ARCH\w*")


@dataclass(frozen=True)
class Switches:
    """The variables that a build reads. Left alone, it would go by what the builder has."""

    names: tuple[str, ...]

    def to_set(self, variant: Variant) -> list[str]:
        """Those that should be 1 to build this variant."""
        return list(filter((_ON if variant.accelerator.has_gpu else _OFF).fullmatch, self.names))

    @property
    def for_archs(self) -> list[str]:
        """Those that name GPUs. torchwheel does not set them, as it cannot know their spelling."""
        return list(filter(_ARCHS.fullmatch, self.names))


def find_switches(folder: Path) -> Switches:
    names = {
        name
        for script, pattern in _READS.items()
        if (folder / script).is_file()
        for name in re.findall(pattern, (folder / script).read_text("utf-8", errors="replace"))
    }
    return Switches(tuple(sorted(names)))


def first_configuration(proposals: Sequence[Proposal], switches: Switches) -> str:
    shared = proposals[0].torch
    lines = [
        "# What torchwheel builds. `torchwheel list` shows the cells.",
        "",
        f"# The exact release to compile against. {shared.reason}.",
        f'torch = "{shared.release}"',
        "",
        "# The Pythons to build for. By default, the one that runs torchwheel.",
        f'# python = ["{RUNNING_PYTHON}"]',
        "",
        "# Every wheel is installed and imported. These run your tests against it as well.",
        '# test-requires = ["pytest"]',
        '# test-command = "pytest {project}/tests"',
    ]
    for proposal in proposals:
        lines += ["", f"[targets.{proposal.variant}]"]
        if proposal.torch.release != shared.release:
            lines.append(f'torch = "{proposal.torch.release}"  # {proposal.torch.reason}')
        # As on PyPI, where the plain `torch` is a CUDA build.
        if proposal is proposals[-1] and not proposal.names_its_variant:
            lines.append(f'suffix = ""  # the plain name, without "-{proposal.variant}"')
        lines += _build_keys(proposal, switches)
    return "\n".join(lines) + "\n"


def _build_keys(proposal: Proposal, switches: Switches) -> Iterator[str]:
    if names := switches.to_set(proposal.variant):
        pairs = ", ".join(f'{name} = "1"' for name in names)
        yield f"env = {{ {pairs} }}  # guessed from what the build reads; check it"
    if default_archs := proposal.variant.accelerator.default_archs([proposal.torch.release]):
        archs = tomlkit.item([str(arch) for arch in default_archs]).as_string()
        yield "# The GPUs to compile for. These are the default; fewer compile faster."
        yield f"# archs = {archs}"
        for name in switches.for_archs:
            yield f"# The build reads {name}. Set it in `env` to the same GPUs."
