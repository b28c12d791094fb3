"""Audit one wheel: read it, choose the builds of torch, link it against each, and run the rules."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchwheel.audit import lookup, selection
from torchwheel.audit.advice import Advice, advise
from torchwheel.audit.claims import Claims, read_claims
from torchwheel.audit.gpus import Coverage, coverage
from torchwheel.audit.link import NO_TORCH, Verdict, link, link_alone, verdict_of
from torchwheel.audit.rules import CHECKS
from torchwheel.audit.scopes import read_scopes
from torchwheel.audit.selection import Unknown
from torchwheel.audit.subject import Case, Finding
from torchwheel.audit.table import shipped
from torchwheel.audit.torches import Torch
from torchwheel.errors import ExitStatus, TorchwheelError
from torchwheel.findings.rules import Rule, Severity
from torchwheel.variants.archs import Arch
from torchwheel.wheel.contents import read_contents


@dataclass(frozen=True)
class Terms:
    """What a wheel is held to. Where `torches` or `archs` is empty, the wheel's own word counts."""

    torches: Sequence[Torch | Unknown] = ()
    archs: tuple[Arch, ...] = ()
    waive: Collection[Rule] = ()
    strict: Collection[Rule] = ()  # whose warnings count as errors
    not_vendored: Collection[str] = ()
    with_advice: bool = True


@dataclass(frozen=True)
class Audit:
    """What was found in one wheel. `declared` is its own torch requirement."""

    file: str
    verdicts: Mapping[str, Verdict]
    findings: Sequence[Finding]
    gpus: Sequence[Coverage]
    declared: str | None
    advice: Advice | None
    not_checked: Sequence[str]

    @property
    def status(self) -> ExitStatus:
        if any(finding.severity is Severity.ERROR for finding in self.findings):
            return ExitStatus.FAILED
        is_unknown = any(
            finding.rule is Rule.TORCH_UNKNOWN and finding.severity is not Severity.WAIVED
            for finding in self.findings
        )
        return ExitStatus.UNCHECKED if is_unknown else ExitStatus.OK


@dataclass(frozen=True)
class Refusal:
    """A file that could not be audited."""

    file: str
    error: TorchwheelError

    @property
    def status(self) -> ExitStatus:
        return self.error.status


def audit_wheel(path: Path, terms: Terms) -> Audit:
    """Raises UnreadableError, or UncheckedError for another platform's wheel."""
    contents = read_contents(path)
    claims = read_claims(contents)
    claims = replace(claims, archs=terms.archs or claims.archs)
    scopes = read_scopes(contents.libraries)
    is_torchs = claims.requires_torch or selection.uses_torch(scopes)
    held_to = terms.torches or (_what_users_get(claims) if is_torchs else [])

    torches = {torch.build: torch for torch in held_to if isinstance(torch, Torch)}
    gaps = {build: link(scopes, torch, claims) for build, torch in torches.items()}
    verdicts = {str(build): verdict_of(found) for build, found in gaps.items()}
    gaps = gaps or {NO_TORCH.build: link_alone(scopes, claims, uses_torch=is_torchs)}
    case = Case(contents, claims, scopes, torches, gaps, terms.not_vendored)

    findings = [finding for check in CHECKS for finding in check(case)]
    for unknown in (torch for torch in held_to if isinstance(torch, Unknown)):
        verdicts[unknown.name] = Verdict.UNKNOWN
        message = f"torch {unknown.name} was not checked: {unknown.reason}"
        findings.append(Finding(Rule.TORCH_UNKNOWN, None, message, torch=[unknown.name]))
    return Audit(
        path.name,
        verdicts,
        sorted(
            (_weigh(it, terms) for it in findings), key=lambda it: [*Severity].index(it.severity)
        ),
        coverage(contents.libraries),
        claims.declared if claims.requires_torch else None,
        advise(case, findings) if terms.with_advice and is_torchs and scopes else None,
        _not_checked(claims) if is_torchs and not terms.torches else [],
    )


def _what_users_get(claims: Claims) -> list[Torch | Unknown]:
    shipped_ones = selection.admitted(claims)
    pinned = [
        lookup.known(name) or Unknown(name, "its exports are neither shipped nor cached")
        for name in dict.fromkeys(selection.pinned_but_not_shipped(claims, shipped_ones))
    ]
    variant = f" for {claims.variant}" if claims.variant else ""
    reason = f"no known build{variant} meets the wheel's requirement on its Pythons"
    return [*shipped_ones, *pinned] or [
        Unknown(claims.declared.removeprefix("torch") or "*", reason)
    ]


def _not_checked(claims: Claims) -> list[str]:
    text = f"the releases before {min(shipped().torches).release} that it admits"
    return [text] * selection.admits_older_than_shipped(claims)


def _weigh(finding: Finding, terms: Terms) -> Finding:
    if finding.rule in terms.waive:
        return replace(finding, changed_to=Severity.WAIVED)
    return replace(finding, changed_to=Severity.ERROR) if finding.rule in terms.strict else finding
