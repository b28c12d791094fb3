"""From a failed command's output to its first real error, the cause and the remedy."""

import contextlib
import functools
import re
import signal
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchwheel.errors import BuildError, UsageError
from torchwheel.findings.first_error import excerpt, first_error
from torchwheel.system import Completed, read_toml, storage

Words = Mapping[str, str]
# Given the pattern's groups and the `evidence`, it answers with further words, or with None.
Lookup = Callable[[Words], Words | None]

_PLACEHOLDER = re.compile(r"\{([\w-]+)\}")


@dataclass(frozen=True)
class Diagnosis:
    """An entry of `diagnoses.toml`, which describes the fields."""

    id: str
    cause: str
    fix: str
    patterns: Sequence[str] = ()
    holding: str = ""
    when: str = ""
    lookup: str = ""
    in_audit: bool = False
    kind: str = ""

    def sightings(self, lines: Sequence[str]) -> Iterator[Words]:
        patterns = [re.compile(pattern) for pattern in self.patterns]
        for index, line in enumerate(lines):
            for found in filter(None, (pattern.search(line) for pattern in patterns)):
                evidence = excerpt(lines, index)
                if held := re.search(self.holding, evidence):
                    groups = [*found.groupdict().items(), *held.groupdict().items()]
                    yield {name: text for name, text in groups if text} | {"evidence": evidence}


@dataclass(frozen=True)
class Reading:
    """A diagnosis, as it fits one failure."""

    diagnosis: Diagnosis
    words: Words
    traits: Collection[str] = ()

    @property
    def cause(self) -> str:
        return worded(self.diagnosis.cause, self.traits, self.words)

    @property
    def fix(self) -> str:
        return worded(self.diagnosis.fix, self.traits, self.words)


class DiagnosedError(BuildError):
    """It keeps what it was made from, to be explained again by code that knows the project."""

    output = ""
    reading: Reading | None = None
    own_fix = ""  # `fix`, before any caller added to it


class MachineError(DiagnosedError):
    """The machine or its network failed, and not the project."""


class DiskFullError(MachineError):
    """What was being written may be cut short."""


class OutOfMemoryError(MachineError):
    """Fewer processes at a time may get through."""


class ConflictError(DiagnosedError):
    """No set of packages meets the requirements."""


class MissingError(DiagnosedError):
    """A header or library was not found."""


_KINDS = {
    "machine": MachineError,
    "disk-full": DiskFullError,
    "out-of-memory": OutOfMemoryError,
    "conflict": ConflictError,
    "missing": MissingError,
}


@functools.cache
def diagnoses() -> dict[str, Diagnosis]:
    return {
        name: Diagnosis(name, **{key.replace("-", "_"): value for key, value in entry.items()})
        for name, entry in _table("diagnoses.toml").items()
    }


def worded(text: str, traits: Collection[str], words: Words) -> str:
    """With each phrase as it is right for those traits, and then with the words."""

    def phrase(found: re.Match[str]) -> str:
        ways: Words = _table("phrases.toml").get(found[1], {"any": found[0]})
        return next(way for trait, way in ways.items() if trait in {*traits, "any"})

    return _PLACEHOLDER.sub(lambda it: words.get(it[1], it[0]), _PLACEHOLDER.sub(phrase, text))


def read(
    output: str,
    among: Iterable[Diagnosis],
    traits: Collection[str] = (),
    lookups: Mapping[str, Lookup] = {},
) -> Reading | None:
    """The first diagnosis that fits. One whose lookup is not given cannot."""
    lines = output.splitlines()
    for diagnosis in among:
        if diagnosis.when not in {"", *traits} or diagnosis.lookup not in {"", *lookups}:
            continue
        for words in diagnosis.sightings(lines):
            answer = lookups[diagnosis.lookup](words) if diagnosis.lookup else {}
            if answer is not None:
                return Reading(diagnosis, {**words, **answer}, traits)
    return None


def diagnose(problem: str, done: Completed, *, fix: str = "see the log") -> BuildError:
    """Explain a failed command. `fix` is the remedy if its output shows no better one."""
    cause = f"it exited with status {done.returncode}"
    if done.returncode < 0:
        cause = f"it was ended by signal {-done.returncode} ({signal.strsignal(-done.returncode)})"
    return explain(problem, done.output, cause=cause, fix=fix)


def explain(problem: str, output: str, *, cause: str = "", fix: str) -> BuildError:
    """Explain a failure by what it printed, or else with the given cause and remedy."""
    if reading := read(output, diagnoses().values()):
        error = _error(problem, reading)
    else:
        evidence = first_error(output.splitlines())
        error = DiagnosedError(problem, evidence=evidence, cause=cause, fix=fix)
    error.output, error.own_fix = output, error.fix
    return error


def known(name: str, problem: str, **words: str) -> BuildError:
    """The error for a fault that code has found itself, by the id of its diagnosis."""
    return _error(problem, Reading(diagnoses()[name], words))


def explain_os_error(error: OSError) -> BuildError:
    problem, path = "a file could not be read or written", Path(str(error.filename))
    with contextlib.suppress(UsageError):
        if path.is_relative_to(cache := storage.cache_folder()) or path in cache.parents:
            fix = "set TORCHWHEEL_CACHE_DIR to a folder that you can write to"
            return explain(problem, str(error), cause=f"the cache {cache} cannot be used", fix=fix)
    return explain(problem, str(error), fix="check that path")


def _error(problem: str, reading: Reading) -> DiagnosedError:
    kind = _KINDS.get(reading.diagnosis.kind, DiagnosedError)
    evidence = reading.words.get("evidence", "")
    error = kind(problem, evidence=evidence, cause=reading.cause, fix=reading.fix)
    error.reading, error.own_fix = reading, error.fix
    return error


@functools.cache
def _table(name: str) -> dict[str, Any]:
    return read_toml(Path(__file__).with_name(name))
