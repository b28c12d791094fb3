"""The torch requirement that would be true of a wheel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from torchwheel.audit.claims import Claims
from torchwheel.audit.link import Verdict, link, verdict_of
from torchwheel.audit.selection import admits_older_than_shipped, for_variant, uses_torch
from torchwheel.audit.subject import AuditedWheel
from torchwheel.findings import Finding


@dataclass(frozen=True)
class Advice:
    """`requirement` is None if no known release will do."""

    requirement: str | None
    reason: str


def advise(wheel: AuditedWheel, findings: Sequence[Finding]) -> Advice:
    """From every known build of the wheel's variant, admitted or not, and any that were named."""
    links: dict[Version, bool] = {}
    for torch in for_variant(wheel.claims):
        is_done = wheel.torches.get(torch.build) is torch
        gaps = wheel.gaps[torch.build] if is_done else link(wheel.scopes, torch, wheel.claims)
        release = torch.build.release
        links[release] = links.get(release, True) and verdict_of(gaps) is Verdict.LINKS
    for build in wheel.torches:
        if verdict_of(wheel.gaps[build]) is Verdict.LINKS:
            links.setdefault(build.release, True)
    if not (good := sorted(release for release, does in links.items() if does)):
        return Advice(None, "it links on no known release that its users would get")
    if all(links.values()) and not uses_torch(wheel.scopes):
        return Advice(wheel.claims.declared, "as declared; it does not link torch")
    if _is_true_already(wheel.claims, links, findings):
        return Advice(wheel.claims.declared, "as declared")
    if not wheel.classic_symbols:
        # The stable ABI holds for releases to come, but they will have no folder.
        is_open = not any(scope.binary.release for scope in wheel.scopes)
        return Advice(_range(links, good, is_open=is_open), "the known releases that it links on")
    return _pin(wheel, good)


def _is_true_already(
    claims: Claims, links: Mapping[Version, bool], findings: Sequence[Finding]
) -> bool:
    admitted = {does for release, does in links.items() if claims.admits(str(release))}
    about_range = {"stable-abi-floor", "classic-abi-range"}
    return (
        admitted == {True}
        and len(claims.specifiers) == 1
        and not admits_older_than_shipped(claims)
        and not any(finding.rule in about_range for finding in findings)
    )


def _pin(wheel: AuditedWheel, good: list[Version]) -> Advice:
    admitted = [release for release in good if wheel.claims.admits(str(release))] or good
    recorded = [r for r in good if str(r) == wheel.contents.build_info.get("torch")]
    if len(good) == 1:
        return Advice(f"torch=={good[0]}", "the one known release that it links on")
    reason = f"{len(good)} releases from {good[0]} to {good[-1]} link, but its ABI needs a pin"
    if not recorded and len(admitted) > 1:
        reason += "; if it was built on another, pin that"
    return Advice(f"torch=={(recorded or admitted)[0]}", reason)


def _range(links: Mapping[Version, bool], good: list[Version], *, is_open: bool) -> str:
    first, last = good[0], good[-1]
    clauses = [f">={first}"]
    clauses += [f"!={r}" for r in sorted(links) if first < r < last and not links[r]]
    if later := [release for release in links if release > last]:
        clauses.append(f"<{min(later)}")
    elif not is_open:
        clauses.append(f"<{last.major}.{last.minor + 1}")
    return "torch" + ",".join(clauses)
