"""The rows of the front page: for each project, torch release and platform, its newest version."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from torchwheel.indexes.settings import index_of
from torchwheel.plan import is_torch
from torchwheel.plan.config.values import PYPI
from torchwheel.release.static_index.catalog import Entry
from torchwheel.variants import TorchBuild, Variant, facts

INDEX_URL = "INDEX_URL"  # the page's script puts the page's own address in its place
USUAL_PLATFORM = "linux_x86_64"


@dataclass(frozen=True)
class Row:
    """The wheels of one version. `compiled` are the same, or for a parent its extension's.

    A bundle has a row for each of its releases, since each takes a command of its own.
    """

    wheels: Sequence[Entry]
    compiled: Sequence[Entry]
    platforms: tuple[str, ...]  # as in `linux_aarch64`

    @property
    def first(self) -> Entry:
        return self.wheels[0]

    @property
    def torch(self) -> Version:
        return Version(str(_torch_of(self.compiled[0])))

    @property
    def variant(self) -> Variant:
        return self.compiled[0].variant

    @property
    def follows_pypi(self) -> bool:
        return self.first.target == PYPI.name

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
    def commands(self) -> list[list[str]]:
        """The lines of each. They mean the same to pip and to uv.

        Both pins are exact, since a bare name would get the wheel for the newest torch, and
        `torch==X` is met by any variant that is already installed. It names project pages, not
        indexes: uv takes a package from the first index that has it, and PyTorch's has stale
        copies of many.
        """
        target, own = self.first.target, (self.first, self.compiled[0])
        required = {canonicalize_name(r.name) for wheel in own for r in _requirements(wheel)}
        companions = sorted(facts.companions() & required)
        torch = TorchBuild(self.torch, self.variant)
        torch_index = index_of(torch)
        # Torch's wheels for macOS have no local version.
        on_torch = f"torch=={self.torch if self.platforms[0].startswith('macosx') else torch}"
        pages = [f"{INDEX_URL}/{target}/{wheel.project}/" for wheel in own]
        before = []
        if self.follows_pypi and not self.torch.is_devrelease:
            on_torch = f"torch=={self.torch}"  # it has no local version there
        elif facts.index_only(torch.variant.accelerator.family):
            # Which packages such a torch needs from its index changes with the release.
            names = " ".join([on_torch, *companions])
            before.append([f"pip install {names}", f"--index-url {torch_index}"])
        else:
            pages += [f"{torch_index}/torch/"]
            is_linux = self.platforms[0].startswith("linux")
            if self.torch.is_devrelease and torch.variant.accelerator.has_gpu and is_linux:
                pages += [f"{torch_index}/triton/"]  # a nightly's is on no other index
            pages += [f"{torch_index}/{name}/" for name in companions]
        pins = f"{self.first.project}=={self.first.version} {on_torch}"
        links = (f"--find-links {page}" for page in dict.fromkeys(pages))
        return [*before, [f"pip install {pins}", *links]]


def rows_of(entries: Sequence[Entry]) -> list[Row]:
    """For one target's wheels. Platforms share a row if it would say the same of each."""
    alike: dict[str, Row] = {}
    platforms = {platform for entry in entries for platform in entry.platforms}
    for platform in sorted(platforms, key=lambda name: (name != USUAL_PLATFORM, name)):
        for row in _rows_for(platform, entries):
            said = repr((row.commands, row.torch_range, row.pythons, row.gpus))
            first = alike.get(said)
            alike[said] = replace(first, platforms=(*first.platforms, platform)) if first else row
    by_torch = sorted(alike.values(), key=lambda row: row.torch, reverse=True)
    return sorted(by_torch, key=lambda row: row.first.project)


def _rows_for(platform: str, entries: Sequence[Entry]) -> Iterable[Row]:
    """A pre-release is offered only until there is a final one."""
    versions: dict[tuple[str, Version], list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda e: (not e.version.is_prerelease, e.version, e.file)):
        if platform in entry.platforms or not entry.platforms:
            versions[entry.project, entry.version] += entry.builds
    newest = {}
    for (project, _), wheels in versions.items():
        needed = (versions.get(pin, []) for pin in _exact_pins(wheels[0]))
        compiled = next((it for it in (wheels, *needed) if it and _torch_of(it[0])), [])
        for torch in dict.fromkeys(filter(None, map(_torch_of, compiled))):
            own = [it for it in compiled if _torch_of(it) in {torch, None}]
            row = Row(own if compiled is wheels else wheels, own, (platform,))
            newest[project, row.torch] = row
    return newest.values()


def _torch_of(wheel: Entry) -> str | None:
    """A wheel that torchwheel did not build, as for Windows, tells by its pin or its version."""
    if wheel.torch or not wheel.platforms:
        return wheel.torch
    pins = (version.public for name, version in _exact_pins(wheel) if name == "torch")
    label = re.search(r"torch(\d+\.\d+\.\d+)", wheel.version.local or "")
    return next(pins, label[1] if label else None)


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
