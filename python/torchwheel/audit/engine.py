"""Audit one wheel: read it, choose the builds of torch, link it against each, and run the rules."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from torchwheel.audit import accelerators, pythons, selection, syntax
from torchwheel.audit.advice import Advice, advise
from torchwheel.audit.claims import Claims, read_claims
from torchwheel.audit.dependencies import chooser_of_torch
from torchwheel.audit.gaps import Verdict
from torchwheel.audit.gpus import Coverage, coverage
from torchwheel.audit.link import NO_TORCH, link, link_alone
from torchwheel.audit.package import Package
from torchwheel.audit.rules import checks_on
from torchwheel.audit.scopes import Scope, read_scopes
from torchwheel.audit.selection import Unknown
from torchwheel.audit.subject import AuditedWheel
from torchwheel.audit.table import shipped
from torchwheel.audit.torches import Torch
from torchwheel.errors import ExitStatus, TorchwheelError
from torchwheel.findings import Finding, Severity, in_order, status_of
from torchwheel.findings.rules import (
    RULES,
    applies_on,
    finding,
    narrowest_waiver,
    waives,
    with_fix_for,
)
from torchwheel.variants import GpuArch, Platform, Provider
from torchwheel.variants.platforms import System
from torchwheel.wheel.archive import MOST_SOURCE_BYTES
from torchwheel.wheel.contents import Contents, read_contents
from torchwheel.wheel.native import as_exported


@dataclass(frozen=True)
class Criteria:
    """What a wheel is held to. Where `torches` or `archs` is empty, the wheel's own word counts."""

    torches: Sequence[Torch | Unknown] = ()
    archs: tuple[GpuArch, ...] = ()
    waive: Collection[str] = ()
    strict: Collection[str] = ()  # whose warnings count as errors
    not_vendored: Collection[str] = ()
    with_advice: bool = True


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


def audit_wheel(path: Path, criteria: Criteria) -> Audit:
    """Raises UnreadableError, or UncheckedError for a platform that the audit does not know."""
    given = (torch.platform for torch in criteria.torches if isinstance(torch, Torch))
    return audit_contents(path.name, read_contents(path, next(given, None)), criteria)


def audit_contents(file: str, contents: Contents, criteria: Criteria) -> Audit:
    if contents.bundle:
        from torchwheel.audit.bundles import audit_bundle

        return audit_bundle(contents, criteria, functools.partial(audit_contents, file))
    claims = read_claims(contents)
    package, its_pythons = Package.of(contents), pythons.of_users(claims)
    reserved = accelerators.reserved(contents, package)
    claims = replace(claims, archs=criteria.archs or claims.archs, reserved=reserved)
    claims = replace(claims, unnamed=accelerators.unnamed(reserved, package))
    with syntax.checking(its_pythons, package.files) as new_syntax:
        scopes = read_scopes(contents.libraries, contents.platform.system)
        groups = [
            {it: purpose for it, purpose in group.items() if not package.always_loads(it.path)}
            for group in contents.alternatives
        ]
        is_torchs = claims.requires_torch or selection.uses_torch(scopes)
        held_to = selection.of_platform(criteria.torches, contents.platform)
        if is_torchs and not held_to:
            held_to = _what_users_get(contents, claims, scopes)
        held_to = accelerators.of_accelerator(held_to, claims) if is_torchs else held_to
        # With only other platforms' libraries there is nothing to link, and no verdict to give.
        held_to = [] if contents.foreign and not contents.libraries else held_to
        torches = {torch.build: torch for torch in held_to if isinstance(torch, Torch)}
        links = {
            build: link(scopes, groups, torch, claims, is_named=bool(criteria.torches))
            for build, torch in torches.items()
        }
        links = links or {NO_TORCH.build: link_alone(scopes, groups, claims, uses_torch=is_torchs)}
        wheel = AuditedWheel(
            contents, claims, package, its_pythons, new_syntax, is_torchs,
            scopes, groups, torches, links, criteria.not_vendored,
        )  # fmt: skip
        return _judge(file, wheel, [it for it in held_to if isinstance(it, Unknown)], criteria)


def _judge(file: str, wheel: AuditedWheel, unknowns: list[Unknown], criteria: Criteria) -> Audit:
    system = wheel.contents.platform.system
    findings = [with_fix_for(system, it) for check in checks_on(system) for it in check(wheel)]
    verdicts = {str(build): wheel.links[build].verdict for build in wheel.torches}
    for unknown in unknowns:
        verdicts[unknown.name] = Verdict.UNKNOWN
        message = f"torch {unknown.name} was not checked: {unknown.reason}"
        findings.append(finding("torch-unknown", None, message, torch=[unknown.name]))
    weighed = in_order(_weigh(found, criteria) for found in findings)
    has_advice = criteria.with_advice and wheel.is_torchs and wheel.scopes
    unjudged = {it for libraries in accelerators.unjudged(wheel).values() for it in libraries}
    return Audit(
        file,
        _status(weighed),
        weighed,
        verdicts,
        coverage(wheel.contents, wheel.spare - unjudged),
        wheel.claims.declared if wheel.claims.requires_torch else None,
        advise(wheel, findings, [*verdicts]) if has_advice else None,
        [*_not_checked(wheel, criteria)],
        wheel.contents.platform,
    )


def _status(findings: Sequence[Finding]) -> ExitStatus:
    standing = {found.rule for found in findings if found.severity is not Severity.WAIVED}
    is_unknown = "torch-unknown" in standing
    return status_of(findings) or (ExitStatus.UNCHECKED if is_unknown else ExitStatus.OK)


def _what_users_get(
    contents: Contents, claims: Claims, scopes: Sequence[Scope]
) -> list[Torch | Unknown]:
    if chooser := chooser_of_torch(contents, claims, scopes):
        return [Unknown(f"as {chooser} requires it", "a dependency's requirements are not read")]
    torches: list[Torch | Unknown] = [*selection.admitted(claims)]
    for name in dict.fromkeys(selection.pinned_but_not_shipped(claims)):
        from torchwheel.audit.lookup import known  # slow to import

        torches.append(
            known(name, claims.platform)
            or Unknown(name, "its exports are neither shipped nor cached")
        )
    variant = f" for {claims.variant}" if claims.variant else ""
    reason = f"no known build{variant} meets the wheel's requirement on its Pythons"
    if not shipped(claims.platform).torches:
        reason = f"no release for {claims.platform.in_words} is shipped, as PyPI's last is 2.2.2"
    if (own := claims.accelerator) and own.is_apart:
        reason = f"the wheel is for {own.brand}, and the exports of no such build are shipped"
    return torches or [Unknown(claims.declared.removeprefix("torch") or "*", reason)]


def _not_checked(wheel: AuditedWheel, criteria: Criteria) -> Iterator[str]:
    if wheel.torches and not criteria.torches and selection.admits_older_than_shipped(wheel.claims):
        yield f"the releases before {selection.OLDEST_SHIPPED} that it admits"
    yield from accelerators.not_checked(wheel)
    if any(tag.platform.endswith("_universal2") for tag in wheel.contents.tags):
        yield "its part for x86_64, for which torch has had no release since 2.2.2"
    on_windows = wheel.scopes if wheel.contents.platform.system is System.WINDOWS else ()
    imports = (item for scope in on_windows for item in scope.imports.items())
    if any(it and as_exported(n) != n and Provider.TORCH.provides(it.library) for n, it in imports):
        yield "what it imports from torch by number, not by name"
    if not wheel.package.is_whole:
        yield f"its Python files, which are over {MOST_SOURCE_BYTES >> 20} MiB"
    elif wheel.new_syntax() is None:
        yield "the syntax of its Python files, as ruff could not be run"


def _weigh(found: Finding, criteria: Criteria) -> Finding:
    if any(waives(waiver, found) for waiver in criteria.waive):
        return replace(found, severity=Severity.WAIVED)
    severity = Severity.ERROR if found.rule in criteria.strict else found.severity
    return replace(found, severity=severity, waiver=narrowest_waiver(found))
