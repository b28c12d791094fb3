"""The rows of the front page: for each project and torch release, its newest version."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from torchwheel.indexes.settings import index_of
from torchwheel.plan import is_torch
from torchwheel.release.static_index.catalog import Entry
from torchwheel.variants import TorchBuild, facts

INDEX_URL = "INDEX_URL"  # the page's script puts the page's own address in its place


@dataclass(frozen=True)
class Row:
    """The wheels of one version. `compiled` are the same, or for a parent its extension's."""

    wheels: Sequence[Entry]
    compiled: Sequence[Entry]

    @property
    def first(self) -> Entry:
        return self.wheels[0]

    @property
    def torch(self) -> Version:
        return Version(str(self.compiled[0].torch))

    @property
    def torch_range(self) -> str:
        """A parent can admit fewer releases than its extension does."""
        required = (*_requirements(self.first), *_requirements(self.compiled[0]))
        clauses = {clause for r in required if is_torch(str(r)) for clause in r.specifier}
        if {clause.operator for clause in clauses} != {">="}:
            return str(self.torch)
        return f"{max(Version(clause.version) for clause in clauses)} and later"

    @property
    def pythons(self) -> list[str]:
        named = {name for wheel in self.compiled for name in _pythons(wheel)}
        return sorted(named, key=lambda name: (len(name.split()[0].rstrip("t")), name))

    @property
    def gpus(self) -> dict[str, str] | None:
        """Those that the wheel of every Python runs on. None if that is not known."""
        known = [wheel.gpus for wheel in self.compiled if wheel.gpus is not None]
        if not known:
            return None
        first, *others = known
        return {arch: how for arch, how in first.items() if all(arch in gpus for gpus in others)}

    @property
    def command(self) -> list[str]:
        """The lines of one command that means the same to pip and to uv.

        Both pins are exact, since a bare name would get the wheel for the newest torch, and
        `torch==X` is met by any variant that is already installed. It names project pages, not
        indexes: uv takes a package from the first index that has it, and PyTorch's has stale
        copies of many.
        """
        target, own = self.first.target, (self.first, self.compiled[0])
        required = {canonicalize_name(r.name) for wheel in own for r in _requirements(wheel)}
        torch = TorchBuild(self.torch, self.first.variant)
        torch_index = index_of(torch)
        pages = [f"{INDEX_URL}/{target}/{wheel.project}/" for wheel in own]
        pages += [f"{torch_index}/torch/"]
        if self.torch.is_devrelease and torch.variant.accelerator.has_gpu:
            pages += [f"{torch_index}/triton/"]  # a nightly's is on no other index
        pages += [f"{torch_index}/{name}/" for name in sorted(facts.companions() & required)]
        pins = f"{self.first.project}=={self.first.version} torch=={torch}"
        return [f"pip install {pins}", *(f"--find-links {page}" for page in dict.fromkeys(pages))]


def rows_of(entries: Sequence[Entry]) -> list[Row]:
    """For one target's wheels. A pre-release is offered only until there is a final one."""
    versions: dict[tuple[str, Version], list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda e: (not e.version.is_prerelease, e.version, e.file)):
        versions[entry.project, entry.version].append(entry)
    newest = {}
    for (project, _), wheels in versions.items():
        needed = (versions.get(pin, []) for pin in _exact_pins(wheels[0]))
        if compiled := next((each for each in (wheels, *needed) if each and each[0].torch), None):
            row = Row(wheels, compiled)
            newest[project, row.torch] = row
    by_torch = sorted(newest.values(), key=lambda row: row.torch, reverse=True)
    return sorted(by_torch, key=lambda row: row.first.project)


def _requirements(wheel: Entry) -> Iterator[Requirement]:
    """Those that hold without an extra."""
    return (r for r in map(Requirement, wheel.requires) if "extra" not in str(r.marker))


def _exact_pins(wheel: Entry) -> Iterator[tuple[str, Version]]:
    for requirement in _requirements(wheel):
        for clause in requirement.specifier:
            if clause.operator == "==" and not clause.version.endswith("*"):
                yield canonicalize_name(requirement.name), Version(clause.version)


def _pythons(wheel: Entry) -> Iterator[str]:
    for tag in parse_wheel_filename(wheel.file)[3]:
        if not (minor := tag.interpreter[3:]):
            yield re.sub(r"^>=\s*([\d.]+)$", r"\1 and later", wheel.requires_python) or "any"
        elif tag.abi.startswith("cp"):
            yield f"3.{minor}{'t' * tag.abi.endswith('t')}"
        else:
            yield f"3.{minor} and later"
