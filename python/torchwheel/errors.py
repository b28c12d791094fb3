"""What can go wrong, and the exit status that each kind earns."""

import enum
import textwrap

from torchwheel.wording import redact


class ExitStatus(enum.IntEnum):
    """The command's exit statuses. Scripts rely on the numbers."""

    OK = 0
    """All is well. There may be warnings."""
    FAILED = 1
    """A build, a check or a rule failed. The other cells still ran."""
    USAGE = 2
    """The command line, the configuration or an input is wrong."""
    UNCHECKED = 3
    """A check could not be made, so nothing is known either way."""
    INTERRUPTED = 130
    """It was interrupted, by Ctrl-C or SIGTERM. Run the same command again."""


class TorchwheelError(Exception):
    """A failure that is explained to the user, without a traceback."""

    status = ExitStatus.FAILED

    def __init__(self, problem: str, *, evidence: str = "", cause: str = "", fix: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.evidence = evidence
        self.cause = cause
        self.fix = fix

    def describe(self, **more: str) -> str:
        """The problem, then its evidence, cause and remedy, and any further labelled lines."""
        lines = [f"error: {self.problem}"]
        if self.evidence:
            lines.append(textwrap.indent(self.evidence, "    "))
        labelled = {"cause": self.cause, "fix": self.fix, **more}
        lines += [f"  {label + ':':6} {text}" for label, text in labelled.items() if text]
        return redact("\n".join(lines))

    def as_json(self) -> dict[str, str]:
        parts = ("problem", "evidence", "cause", "fix")
        return {part: redact(getattr(self, part)) for part in parts}


class BuildError(TorchwheelError):
    """A cell could not be built, or its wheel failed a check."""


class UsageError(TorchwheelError):
    """The command line or an input is wrong."""

    status = ExitStatus.USAGE


class UncheckedError(TorchwheelError):
    """A check could not be made, so nothing is known either way."""

    status = ExitStatus.UNCHECKED
