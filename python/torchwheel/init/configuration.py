"""Word a project's first `torchwheel.toml`.

Of the project's own text, only parsed versions and variable names get into it.
"""

from collections.abc import Iterator, Sequence

import tomlkit

from torchwheel.init.switches import Switches
from torchwheel.init.targets import Proposal
from torchwheel.variants.platforms import RUNNING_PYTHON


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
    if default_archs := proposal.variant.accelerator.default_archs:
        archs = tomlkit.item([str(arch) for arch in default_archs]).as_string()
        yield "# The GPUs to compile for. These are the default; fewer compile faster."
        yield f"# archs = {archs}"
        for name in switches.for_archs:
            yield f"# The build reads {name}. Set it in `env` to the same GPUs."
