"""The one rule for "up to date", which `build`, `test`, `release` and `index` share.

A wheel is stale if something that it was made from is different now. Its record holds what can be
compared anywhere. What is the builder's own stays in a memo in the builder's checkout.
"""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from torchwheel import toolchain
from torchwheel.build import part_inputs
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.records import Record, Role
from torchwheel.build.variables import hashed
from torchwheel.errors import BuildError
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install.fetch import known_version
from torchwheel.install.pylock import Lock
from torchwheel.plan import Cell, placeholders
from torchwheel.system import storage
from torchwheel.system.git import git
from torchwheel.variants import REFERENCE
from torchwheel.wording import abridged, redact

_SHOWN = 3


@dataclass(frozen=True)
class Memo:
    """Hashes, by name, of the builder's tools and of the files outside that the compilers read."""

    tools: Mapping[str, str] = field(default_factory=dict)
    outside_files: Mapping[str, str] = field(default_factory=dict)
    lock: str = ""
    had_gpu: bool = False
    pip_arguments: str = ""  # those that fetch the wheel's torch

    @classmethod
    def load(cls, workspace: storage.Workspace, record: Record) -> Self | None:
        """None for a file that was not made in this checkout."""
        try:
            return cls(**json.loads(storage.read_stamp(_place(workspace, record)) or ""))
        except (TypeError, ValueError):
            return None

    def save(self, workspace: storage.Workspace, record: Record) -> None:
        storage.write_atomically(_place(workspace, record), json.dumps(asdict(self)))


def _place(workspace: storage.Workspace, record: Record) -> Path:
    # Neither with the records, which travel, nor with the work, which `clean` removes.
    return workspace.folder / "made-here" / storage.digest(record.sha256, record.inputs)


@dataclass(frozen=True)
class Inputs:
    """What a cell would be made from now. Without `settings`, it is not going to be made."""

    workspace: storage.Workspace
    cell: Cell
    snapshot: Snapshot
    locks: Sequence[Lock] = ()  # a bundle has one for each release
    settings: IndexSettings | None = None

    @functools.cached_property
    def fingerprint(self) -> str:
        if self.cell.is_part:
            return part_inputs.fingerprint(self.snapshot, self.cell)
        return self.snapshot.fingerprint(self.cell)

    def fingerprint_of(self, role: Role) -> str:
        """An sdist or a parent is one file, whichever platform's cell made it."""
        is_shared = role != "extension" and self.cell.target.platforms and not self.cell.is_part
        return self._for_every_platform if is_shared else self.fingerprint

    @functools.cached_property
    def _for_every_platform(self) -> str:
        cell = self.cell.as_part
        release = max(cell.target.torch) if cell.target.bundle else cell.torch.release
        torch = cell.target.build_of(release, REFERENCE)
        target = replace(cell.target, variant=torch.variant, archs=(), march_native=None)
        return self.snapshot.fingerprint(replace(cell, target=target, torch=torch))

    def why_stale(self, record: Record) -> str | None:
        return next(self._differences(record), None)

    def memo(self, outside_files: Mapping[str, str]) -> Memo:
        had_gpu = self.cell.accelerator.is_present()
        return Memo(self._tools(), outside_files, self._of_locks, had_gpu)

    @property
    def _of_locks(self) -> str:
        return storage.digest(*self.locks)

    def _differences(self, record: Record) -> Iterator[str]:
        if record.inputs != self.fingerprint_of(record.role):
            yield self._other_sources(record)
        if self.locks and not record.locked:
            yield "it was built without --locked"
        # What this checkout lacks cannot be compared, and so does not count against a wheel.
        yield from _changed(
            record.unversioned, self.snapshot.unversioned, self.snapshot.unversioned
        )
        memo = Memo.load(self.workspace, record)
        # Nor does a variable that only another machine than the builder's sets.
        then, now = record.variables or {}, hashed(self.snapshot.variables.settings)
        # Nor one that the cell replaces, such as the PYTORCH_ROCM_ARCH of ROCm's images.
        names = {*then, *(now if memo else ())} - self.cell.variables.keys()
        yield from _changed(then, now, names, "the variable ")
        # A parent's memo is that of an extension, which is judged itself and may be another's.
        if memo and record.role != "parent":
            yield from self._differences_on_the_builder(memo)

    def _differences_on_the_builder(self, memo: Memo) -> Iterator[str]:
        if self.locks and memo.lock != self._of_locks:
            yield "the lock has changed"
        here = {name: Path(name) for name in memo.outside_files if Path(name).is_file()}
        now = {name: storage.sha256_of(path) for name, path in here.items()}
        yield from _changed(memo.outside_files, now, memo.outside_files if self.settings else now)
        if self.settings:
            tools = self._tools()
            yield from _changed(memo.tools, tools, {*memo.tools, *tools})

    def _other_sources(self, record: Record) -> str:
        revision = self.snapshot.revision
        if record.inputs is None:
            return "its sources changed while it was built, or a later build of them failed"
        if revision.commit and not record.revision:
            return "it was built before the project had a commit"
        if record.revision and not revision.commit:
            return f"it was built from the commit {record.revision}, and this folder has none"
        if record.revision != revision.commit:
            return f"it was built from the commit {record.revision}, and this is {revision.commit}"
        if record.dirty != revision.dirty:
            return (
                f"{'the builder had' if record.dirty else 'this checkout has'} uncommitted changes"
            )
        return "a file, a git tag or torchwheel has changed since it was built"

    def _tools(self) -> dict[str, str]:
        """What only a machine that builds has."""
        assert self.settings
        cell, root, checkout = self.cell, self.snapshot.root, self.snapshot.checkout
        settings = self.settings.configured(cell.target.torch_index, cell.target.extra_indexes)
        places = [settings.torch_index, settings.mirror, *settings.wheelhouses]
        wheels = [it for house in settings.wheelhouses for it in Path(house).glob("torch*.whl")]
        if cell.is_part:  # another release may join the bundle
            own = f"torch-{cell.torch.release}"
            wheels = [it for it in wheels if it.name.startswith(own) or "torch-" not in it.name]
        is_dated = not cell.is_part or part_inputs.reads_history(self.snapshot, cell)
        facts = {
            "the toolchain": [self._toolchain_of(it) for it in cell.bundled],
            "the source of torch": [
                [redact(place or "") for place in places],
                sorted((wheel.name, wheel.stat().st_ctime_ns) for wheel in wheels),
            ],
            "a source": [
                self.snapshot.unversioned,
                [known_version(source, root) for source in cell.target.sources if source.git],
            ],
            "`git describe`": git(checkout.top, "describe", "--tags")
            if checkout.is_git and is_dated
            else None,
        }
        variables = self.snapshot.variables.of_the_machine
        facts |= {f"the variable {name}": value for name, value in variables.items()}
        return {name: storage.digest(fact) for name, fact in facts.items()}

    def _toolchain_of(self, cell: Cell) -> str:
        try:
            return toolchain.identity(cell.at({placeholders.PROJECT: self.snapshot.root}))
        except BuildError:
            if cell.parts:  # a machine that only merges needs none
                return ""
            raise


def _changed(
    then: Mapping[str, str], now: Mapping[str, str], names: Iterable[str], kind: str = ""
) -> Iterator[str]:
    if changed := sorted(name for name in names if then.get(name) != now.get(name)):
        shown = abridged((kind + name for name in changed), _SHOWN)
        yield f"{shown} {'differs' if len(changed) == 1 else 'differ'} from the build's"
