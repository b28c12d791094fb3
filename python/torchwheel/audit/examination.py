"""Link one wheel, or one build of a bundle, against some builds of torch, and run the rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchwheel.audit import accelerators
from torchwheel.audit.claims import Claims, read_claims
from torchwheel.audit.dependencies import chooser_of_torch
from torchwheel.audit.linking.gaps import Verdict
from torchwheel.audit.linking.link import NO_TORCH, link, link_alone
from torchwheel.audit.linking.scopes import Scope, read_scopes
from torchwheel.audit.model import Criteria
from torchwheel.audit.python import interpreters, syntax
from torchwheel.audit.python.package import Package
from torchwheel.audit.rules import Check
from torchwheel.audit.subject import AuditedWheel
from torchwheel.audit.torches import Torch, selection
from torchwheel.audit.torches.selection import Unknown
from torchwheel.audit.torches.table import shipped
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, with_fix_for
from torchwheel.variants import Provider
from torchwheel.variants.platforms import System
from torchwheel.wheel.archive import MOST_SOURCE_BYTES
from torchwheel.wheel.contents import Binary, Contents
from torchwheel.wheel.native import as_exported


@dataclass(frozen=True)
class Examination:
    """No waiver has been applied to its findings yet."""

    wheel: AuditedWheel
    findings: Sequence[Finding]
    verdicts: dict[str, Verdict]
    not_checked: Sequence[str]

    @property
    def spare(self) -> frozenset[Binary]:
        """The libraries that no user loads, as far as the checked torches can tell."""
        return self.wheel.spare.difference(*accelerators.unjudged(self.wheel).values())


def examine(
    contents: Contents,
    criteria: Criteria,
    checks: Sequence[Check],
    chosen: Sequence[Torch | Unknown] | None = None,
) -> Examination:
    """Against the `chosen` torches, which may be none; or else against those of its users."""
    claims = read_claims(contents)
    package, pythons = Package.of(contents), interpreters.of_users(claims)
    reserved = accelerators.reserved(contents, package)
    claims = replace(claims, archs=criteria.archs or claims.archs, reserved=reserved)
    claims = replace(claims, unnamed=accelerators.unnamed(reserved, package))
    with syntax.checking(pythons, package.files) as new_syntax:
        scopes = read_scopes(contents.libraries, contents.platform.system)
        groups = [
            {it: purpose for it, purpose in group.items() if not package.always_loads(it.path)}
            for group in contents.alternatives
        ]
        is_torchs = claims.requires_torch or selection.uses_torch(scopes)
        held_to = _held_to(contents, claims, scopes, chosen, is_torchs=is_torchs)
        torches = {torch.build: torch for torch in held_to if isinstance(torch, Torch)}
        links = {
            build: link(scopes, groups, torch, claims, is_named=bool(criteria.torches))
            for build, torch in torches.items()
        }
        links = links or {NO_TORCH.build: link_alone(scopes, groups, claims, uses_torch=is_torchs)}
        wheel = AuditedWheel(
            contents=contents,
            claims=claims,
            package=package,
            pythons=pythons,
            new_syntax=new_syntax,
            is_torchs=is_torchs,
            scopes=scopes,
            groups=groups,
            torches=torches,
            links=links,
            not_vendored=criteria.not_vendored,
        )
        system = contents.platform.system
        findings = [with_fix_for(system, it) for check in checks for it in check(wheel)]
        not_checked = [*_not_checked(wheel, criteria)]
    verdicts = {str(build): links[build].verdict for build in torches}
    for unknown in (it for it in held_to if isinstance(it, Unknown)):
        verdicts[unknown.name] = Verdict.UNKNOWN
        message = f"torch {unknown.name} was not checked: {unknown.reason}"
        findings.append(finding("torch-unknown", None, message, torch=[unknown.name]))
    return Examination(wheel, findings, verdicts, not_checked)


def _held_to(
    contents: Contents,
    claims: Claims,
    scopes: Sequence[Scope],
    chosen: Sequence[Torch | Unknown] | None,
    *,
    is_torchs: bool,
) -> Sequence[Torch | Unknown]:
    """The builds of torch that the wheel gets a verdict on."""
    torches = selection.of_platform(chosen or (), contents.platform)
    if chosen is None and is_torchs:
        if chooser := chooser_of_torch(contents, claims, scopes):
            reason = "the audit does not read a dependency's requirements"
            torches = [Unknown(f"as {chooser} requires it", reason)]
        else:
            torches = of_users(claims)
    if is_torchs:
        torches = accelerators.of_accelerator(torches, claims)
    # With only other platforms' libraries there is nothing to link, and no verdict to give.
    return [] if contents.foreign and not contents.libraries else torches


def of_users(claims: Claims) -> list[Torch | Unknown]:
    """The builds of torch that the wheel's users get."""
    torches: list[Torch | Unknown] = [*selection.admitted(claims)]
    for name in dict.fromkeys(selection.pinned_but_not_shipped(claims)):
        from torchwheel.audit.torches.lookup import known  # slow to import

        torches.append(
            known(name, claims.platform) or Unknown(name, "torchwheel has no list of its symbols")
        )
    variant = f" for {claims.variant}" if claims.variant else ""
    reason = f"no known build{variant} meets the wheel's requirement and its Python tag"
    if not shipped(claims.platform).torches:
        reason = f"no build for {claims.platform.in_words} is known, as PyPI's last is 2.2.2"
    if (own := claims.accelerator) and own.is_apart:
        reason = f"the wheel is for {own.brand}, and torchwheel knows no such torch build"
    return torches or [Unknown(claims.declared.removeprefix("torch") or "*", reason)]


def _not_checked(wheel: AuditedWheel, criteria: Criteria) -> Iterator[str]:
    if wheel.torches and not criteria.torches and selection.admits_older_than_shipped(wheel.claims):
        yield f"torch before {selection.OLDEST_SHIPPED}, which the wheel's requirement allows"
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
