"""What a rule has to say about a release."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from torchwheel.errors import ExitStatus


class Severity(enum.StrEnum):
    """Only a warning lets the release pass."""

    ERROR = "error"
    UNCHECKED = "unchecked"
    WARNING = "warning"


@dataclass(frozen=True)
class Finding:
    """`file` is None for what concerns the set. Further lines of `message` are its evidence."""

    rule: str
    file: str | None
    message: str
    fix: str
    severity: Severity = Severity.ERROR


def status_of(findings: Iterable[Finding]) -> ExitStatus:
    severities = {finding.severity for finding in findings}
    if Severity.ERROR in severities:
        return ExitStatus.FAILED
    return ExitStatus.UNCHECKED if Severity.UNCHECKED in severities else ExitStatus.OK
