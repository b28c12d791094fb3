"""What is wrong with a wheel, a release, a pin or a configuration."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from torchwheel.errors import ExitStatus


class Severity(enum.StrEnum):
    """From the gravest down. The values are promised, as scripts read them."""

    ERROR = "error"
    UNCHECKED = "unchecked"
    WARNING = "warning"
    WAIVED = "waived"


@dataclass(frozen=True)
class Finding:
    """What one rule has to say of one file, or of a whole set if `file` is None."""

    rule: str
    file: str | None
    message: str
    fix: str = ""
    severity: Severity = Severity.ERROR
    details: tuple[str, ...] = ()  # the lines under the message
    line: int | None = None
    member: str | None = None  # of a wheel
    torch: tuple[str, ...] = ()  # the builds that it is about
    waiver: str | None = None  # the narrowest one that would accept it

    @property
    def place(self) -> str | None:
        """As editors and CI logs turn it into a link."""
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def text(self) -> str:
        return "\n".join([self.message, *self.details])

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """The gravest first, then by place, and each once."""
    ranks = list(Severity)
    return sorted(
        dict.fromkeys(findings),
        key=lambda it: (ranks.index(it.severity), it.file or "", it.line or 0),
    )


def status_of(findings: Iterable[Finding]) -> ExitStatus:
    severities = {finding.severity for finding in findings}
    if Severity.ERROR in severities:
        return ExitStatus.FAILED
    return ExitStatus.UNCHECKED if Severity.UNCHECKED in severities else ExitStatus.OK
