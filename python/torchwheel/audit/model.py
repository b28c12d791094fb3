"""What an audit is asked, and what it answers."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from torchwheel.audit.advice import Advice
from torchwheel.audit.gpus import Coverage
from torchwheel.audit.linking.gaps import Verdict
from torchwheel.audit.torches import Torch
from torchwheel.audit.torches.selection import Unknown
from torchwheel.errors import ExitStatus, TorchwheelError
from torchwheel.findings import Finding, Severity, in_order, status_of
from torchwheel.findings.rules import RULES, applies_on, narrowest_waiver, waives
from torchwheel.variants import GpuArch, Platform, TorchBuild


@dataclass(frozen=True)
class Criteria:
    """What a wheel is held to. Where `torches` or `archs` is empty, the wheel's own word counts."""

    torches: Sequence[Torch | Unknown] = ()
    archs: tuple[GpuArch, ...] = ()
    waive: Collection[str] = ()
    strict: Collection[str] = ()  # whose warnings count as errors
    not_vendored: Collection[str] = ()
    with_advice: bool = True
    only_build: TorchBuild | None = None  # of a bundle; the others are left to audits of their own

    def weigh(self, findings: Iterable[Finding], moved: Mapping[str, str]) -> list[Finding]:
        """A waiver may name a bundle's member by the place that it has in a plain wheel."""
        return in_order(self._weigh(it, moved.get(it.member or "", it.member)) for it in findings)

    def _weigh(self, found: Finding, place: str | None) -> Finding:
        plain = replace(found, member=place)
        if any(waives(waiver, found) or waives(waiver, plain) for waiver in self.waive):
            return replace(found, severity=Severity.WAIVED)
        severity = Severity.ERROR if found.rule in self.strict else found.severity
        return replace(found, severity=severity, waiver=narrowest_waiver(plain))


@dataclass(frozen=True)
class Audit:
    """What was found in one wheel. `declared` is its own torch requirement."""

    file: str
    status: ExitStatus
    findings: Sequence[Finding]
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    gpus: Sequence[Coverage] = ()
    declared: str | None = None
    advice: Advice | None = None
    not_checked: Sequence[str] = ()
    platform: Platform | None = None
    has_libraries: bool = True

    @property
    def not_applied(self) -> list[str]:
        """The rules that have no meaning on its system, or that the audit cannot judge there."""
        system = self.platform and self.platform.system
        return [rule for rule in RULES if system and not applies_on(rule, system)]

    @classmethod
    def refused(cls, file: str, error: TorchwheelError) -> Self:
        """Of a file that could not be audited."""
        rule = "unreadable" if error.status is ExitStatus.USAGE else "unsupported"
        member = getattr(error, "member", None)
        found = Finding(rule, None, error.problem, error.fix, member=member)
        return cls(file, error.status, [found])


def status_for(findings: Sequence[Finding]) -> ExitStatus:
    standing = {found.rule for found in findings if found.severity is not Severity.WAIVED}
    is_unknown = "torch-unknown" in standing
    return status_of(findings) or (ExitStatus.UNCHECKED if is_unknown else ExitStatus.OK)
