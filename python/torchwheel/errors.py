"""What can go wrong, and the exit status that each kind earns."""

import difflib
import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


class ExitStatus(enum.IntEnum):
    """The command's exit statuses. Scripts rely on the numbers."""

    OK = 0
    FAILED = 1
    USAGE = 2
    UNCHECKED = 3
    INTERRUPTED = 130


class TorchwheelError(Exception):
    """A failure that is explained to the user, without a traceback."""

    status = ExitStatus.FAILED

    def __init__(self, problem: str, *, evidence: str = "", cause: str = "", fix: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.evidence = evidence
        self.cause = cause
        self.fix = fix


class BuildError(TorchwheelError):
    """A cell could not be built, or its wheel failed a check."""


class UsageError(TorchwheelError):
    """The command line or an input is wrong."""

    status = ExitStatus.USAGE


class UncheckedError(TorchwheelError):
    """A check could not be made, so nothing is known either way."""

    status = ExitStatus.UNCHECKED


@dataclass(frozen=True)
class Problem:
    """One mistake in a configuration file."""

    file: str
    key: str
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.file, self.key, self.message)))


class ConfigError(UsageError):
    """Every mistake in the configuration, at once."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        # Targets inherit keys and share pyprojects, so one mistake can be found several times.
        self.problems = tuple(dict.fromkeys(problems))
        count = len(self.problems)
        super().__init__(
            f"the configuration has {count} problem{'s' * (count != 1)}",
            evidence="\n".join(map(str, self.problems)),
        )


def suggest(word: str, choices: Iterable[str]) -> str:
    """Offer the choice nearest to a mistyped word, or all of them if none is near."""
    choices = list(choices)
    if near := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {near[0]!r}?"
    return f"choose from {', '.join(choices)}"
