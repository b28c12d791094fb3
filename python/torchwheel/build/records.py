"""The records, beside the work folders, of what was checked on which bytes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from torchwheel.build import outcomes
from torchwheel.build.changes import Change
from torchwheel.build.load.usage import Usage
from torchwheel.errors import TorchwheelError
from torchwheel.plan import Check, Operators
from torchwheel.system import storage

FORMAT = 1

Role = Literal["extension", "parent", "sdist"]
_T = TypeVar("_T")
_ONLY_IF_KNOWN = {"bundle", "doubts", "operators_by_torch", "compile", "compile_seconds"}


@dataclass(frozen=True)
class Record:
    """One file in `dist/`. It holds no path of the builder, so it can travel with that file."""

    file: str
    sha256: str
    size: int
    role: Role
    distribution: str
    version: str
    target: str
    torch: str
    revision: str | None
    dirty: bool
    locked: bool
    inputs: str | None  # their fingerprint, or None if they changed during the build
    cells: Sequence[str] = ()
    checks: Sequence[Check] = ()
    # The checks in words. A record that is older than `checks` has only these.
    checked: Sequence[str] = ()
    not_checked: Sequence[str] = ()
    notes: Sequence[str] = ()
    required: Sequence[str] = ()  # the checks that a release waits for
    unversioned: Mapping[str, str] = field(default_factory=dict)  # the inputs that git lacks
    variables: Mapping[str, str] | None = None  # a hash of each; None if the record is older
    operators: Operators | None = None  # None if they are not known
    changes: Sequence[Change] = ()  # to the metadata that the project declares
    requires_torch: bool = True
    parent_requires: Sequence[str] | None = None  # of the parent that it was built with
    bundle: Sequence[str] = ()  # the builds of torch that it holds, of which `torch` is the newest
    operators_by_torch: Mapping[str, Operators] = field(default_factory=dict)  # of a bundle
    doubts: Sequence[str] = ()  # of a part: the slow checks that its compile gave cause for
    compile_seconds: float = 0
    compile: Usage | None = None

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """None if it is absent, damaged or of a newer format: it then vouches for nothing."""
        try:
            data = json.loads(storage.read_stamp(path) or "")
            checks = [_from_json(Check, check) for check in data.get("checks", ())]
            changes = [_from_json(Change, change) for change in data.get("changes", ())]
            usage = data.get("compile") and Usage.of_json(data["compile"])
            record = _from_json(
                cls, data | {"checks": checks, "changes": changes, "compile": usage}
            )
            return record if data["format"] <= FORMAT else None
        except (ValueError, TypeError, KeyError, AttributeError):
            return None

    def save(self, path: Path) -> None:
        text = json.dumps({"format": FORMAT, **self.as_json()}, indent=2)
        storage.write_atomically(path, text + "\n")

    def as_json(self) -> dict[str, object]:
        data = asdict(self) | {"checks": [check.as_json() for check in self.checks]}
        return {name: it for name, it in data.items() if it or name not in _ONLY_IF_KNOWN}

    def adding(
        self, *, cells: Iterable[str] = (), checks: Sequence[Check] = (), notes: Iterable[str] = ()
    ) -> Self:
        """The same record, with what has been learnt since."""
        every = outcomes.merged([*self.checks, *checks])
        passed = outcomes.passed_in_words(every)
        not_run = outcomes.open_in_words(every, self.bundle)
        return replace(
            self,
            cells=_joined(self.cells, cells),
            checks=every,
            checked=_joined(() if self.checks else self.checked, passed),
            not_checked=_joined(() if self.checks else self.not_checked, not_run),
            notes=_joined(self.notes, notes),
        )

    @property
    def builds(self) -> list[Self]:
        """For each release of a bundle, the record that a wheel of its own would have."""
        return [
            replace(
                self,
                torch=torch,
                checks=[check for check in self.checks if check.torch == torch],
                operators=self.operators_by_torch.get(torch),
            )
            for torch in self.bundle
        ] or [self]

    def with_operators(self, found: Mapping[str, Operators | None]) -> Self:
        """With those too, by torch. Another machine can load libraries that this one could not."""
        every, by_torch = self.operators, {**self.operators_by_torch}
        for torch, operators in found.items():
            if operators is not None:
                every = _united(every, operators)
                by_torch[torch] = _united(by_torch.get(torch), operators)
        return replace(self, operators=every, operators_by_torch=by_torch if self.bundle else {})

    def with_test_runs(self, workspace: storage.Workspace) -> Self:
        """With all that `torchwheel test` has found of these bytes, on any machine."""
        paths = [
            workspace.record(self.file),
            *sorted(workspace.test_runs(self.sha256).glob("*.json")),
        ]
        record, checks = self, []
        for path in paths:
            other = Record.load(path)
            if other and other.sha256 == self.sha256:
                checks += [check for check in other.checks if check.machine]
                record = record.with_operators({it.torch: it.operators for it in other.builds})
            elif path != paths[0]:  # it may be the one that tells of a failure
                fix = "copy it again from the machine that wrote it, or delete it"
                raise TorchwheelError(f"{path} is damaged, or from a newer torchwheel", fix=fix)
        return record.adding(checks=checks) if checks else record

    def describes(self, path: Path) -> bool:
        return path.is_file() and path.name == self.file and storage.sha256_of(path) == self.sha256


def record_of(workspace: storage.Workspace, name: str) -> Record | None:
    """The record of a file in `dist/`, if it is of the very bytes that lie there."""
    record = Record.load(workspace.record(name))
    is_its_own = record and record.describes(workspace.dist / name)
    return record.with_test_runs(workspace) if record and is_its_own else None


def _from_json(kind: type[_T], data: Mapping[str, Any]) -> _T:
    """Make a dataclass of stored fields, passing over those that a later release has added."""
    known = kind.__annotations__
    return kind(**{name: data[name] for name in known if name in data})


def _united(known: Operators | None, more: Operators) -> Operators:
    known = known or {}
    return {it: sorted({*known.get(it, ()), *more.get(it, ())}) for it in sorted({*known, *more})}


def _joined(old: Iterable[_T], new: Iterable[_T]) -> list[_T]:
    return list(dict.fromkeys([*old, *new]))
