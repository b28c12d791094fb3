"""Put the guesses together, and word them as a project's first `torchwheel.toml`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import tomlkit

from torchwheel.init.evidence import Caution, Setting, one_line
from torchwheel.init.guesses import (
    archs,
    cuda,
    import_order,
    imports,
    libraries,
    pitfalls,
    platforms,
    pythons,
    sources,
    stable_abi,
    switches,
    tests,
    tuning,
)
from torchwheel.init.reading.packages import walk_packages
from torchwheel.init.targets import Proposal
from torchwheel.plan.config.schema import HEADER
from torchwheel.system import storage
from torchwheel.variants import Rocm
from torchwheel.variants.names import ACCELERATORS

_Guess = Setting | Caution


def first_configuration(proposals: Sequence[Proposal]) -> tuple[str, list[Caution]]:
    """The file's text, and what the user has to hear before the first build."""
    builds = [proposal.build for proposal in proposals]
    # By now only the build's own files have been read. Any other matters too little to mention.
    cautions = list(builds[0].tree.unreadable.values())
    by_pyproject = [list(_of_the_project(proposal, proposals)) for proposal in proposals]
    shared = by_pyproject[0]
    guesses = [*shared, *libraries.guess(builds), *tests.guess(proposals[0].declared)]
    guesses += [*platforms.guess(builds[0].tree), *sources.guess(builds)]
    lines = [HEADER + "# What torchwheel builds. `torchwheel list` shows the cells."]
    for setting in _settings(guesses):
        lines += ["", *_lines(setting)] if setting.comments else _lines(setting)

    for proposal, its_own in zip(proposals, by_pyproject, strict=True):
        own = [*_differences(its_own, shared), *_of_the_target(proposal, proposals)]
        lines += ["", f"[targets.{proposal.variant}]"]
        # As on PyPI, where the plain `torch` is a CUDA build.
        if proposal is proposals[-1] and not proposal.names_its_variant:
            lines.append(f'suffix = ""  # the plain name, without "-{proposal.variant}"')
        lines += [line for setting in _settings(own) for line in _lines(setting)]
        guesses += own
    lines += _for_other_gpus(proposals[0].project.folder)
    cautions += [guess for guess in guesses if isinstance(guess, Caution)]
    return "\n".join(lines) + "\n", list(dict.fromkeys(cautions))


def _for_other_gpus(folder: Path) -> Iterator[str]:
    """They are only offered, since they need compilers that torchwheel cannot install."""
    for kind in (kind for kind in ACCELERATORS if not kind.is_managed):
        file = folder / f"pyproject_{kind.family}.toml"
        if file.is_file():
            label = re.search(rf"[+/]({kind.pattern})\b", storage.read_stamp(file) or "")
            name = label[1] if label else "rocmX.Y" if kind is Rocm else kind.family
            yield f"\n# {file.name} is for {kind.brand}, which takes the machine's own compiler."
            yield f"# [targets.{name}]"


def _of_the_project(proposal: Proposal, proposals: Sequence[Proposal]) -> Iterator[_Guess]:
    """What targets have in common, unless each has its own pyproject."""
    torch, declared = proposal.torch, proposal.declared
    builds = [it.build for it in proposals if it.project == proposal.project]
    comment = f"The exact release to compile against. {torch.reason}."
    yield Setting((comment,), "torch", str(torch.release))
    yield from stable_abi.guess(declared.build, torch)
    yield from pythons.guess(declared, torch.release)
    yield from imports.for_the_build(builds, declared)
    packages = walk_packages(declared.build)
    yield from imports.for_the_package(declared, packages)
    yield from import_order.guess(declared.build, packages)


def _differences(own: list[_Guess], shared: list[_Guess]) -> Iterator[_Guess]:
    values = {it.key: it.value for it in _settings(shared)}
    for guess in own:
        if isinstance(guess, Caution) or (guess.key and guess.value != values.get(guess.key)):
            yield guess


def _of_the_target(proposal: Proposal, proposals: Sequence[Proposal]) -> Iterator[_Guess]:
    build = proposal.build
    if proposal.archs and len(proposals) == 1 and (cause := proposal.needs_cuda):
        yield Setting((f"There is no cpu target, since {cause.place} needs CUDA.",))
    elif proposal.archs and (evidence := cuda.first_sign(proposal.declared.build)):
        yield Setting((f"There is a CUDA target because of {evidence}.",))
    yield from switches.settings(build, proposal.decisions)
    yield from tuning.guess(build)
    if proposal.archs:
        if (asked := proposal.declared.build.cuda_code) and not build.cuda_code:
            problem = "is not reached with the switches that were guessed, so CUDA is left out"
            yield Caution(asked[0].place, problem, "set what leads there, in the target's `env`")
        yield from switches.undecided(
            proposal.declared.build, proposal.switches, proposal.decisions
        )
        yield from archs.guess(build, proposal.switches, proposal.variant, proposal.archs)
    yield from pitfalls.find(build, proposal.torch.release)


def _settings(guesses: Iterable[_Guess]) -> list[Setting]:
    return [guess for guess in guesses if isinstance(guess, Setting)]


def _lines(setting: Setting) -> list[str]:
    """A table under a dotted key gets a header, so those have to come after all plain keys."""
    if not setting.key:
        code = []
    elif "." in setting.key and isinstance(setting.value, dict):
        header = ".".join(map(_key, setting.key.split(".")))
        code = [f"[{header}]", *(f"{key} = {_toml(it)}" for key, it in setting.value.items())]
    else:
        code = [f"{setting.key} = {_toml(setting.value)}"]
    comments = [f"# {one_line(comment)}" for comment in setting.comments]
    return comments + [line if setting.is_live else f"# {line}" for line in code]


def _key(name: str) -> str:
    return tomlkit.key(name).as_string()


def _toml(value: object) -> str:
    """On one line, whatever the strings hold."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_toml(it)}" for key, it in value.items()) + " }"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    # A file's name need not be valid Unicode.
    return tomlkit.string(str(value).encode(errors="replace").decode()).as_string()
