"""The torch requirement that would be true of a wheel.

Every known build that it admits has been linked against, whatever the wheel's variant: an
installer reads the requirement and nothing else.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchwheel.audit.linking import symbols
from torchwheel.audit.linking.gaps import GapKind, Linked, Verdict
from torchwheel.audit.linking.link import NO_TORCH, link
from torchwheel.audit.rules import BEYOND_LINKING
from torchwheel.audit.subject import AuditedWheel
from torchwheel.audit.torches import Torch
from torchwheel.audit.torches.selection import admits_older_than_shipped, for_pythons, uses_torch
from torchwheel.findings import Finding, Severity
from torchwheel.variants import Provider, TorchBuild

Links = Mapping[TorchBuild, bool]

_AGAINST_THE_RANGE = {"stable-abi-floor", "classic-abi-range", "torch-requirement"}
_MAY_DROP = "a later torch may drop the libstdc++ symbols that it borrows"


@dataclass(frozen=True)
class Advice:
    """`requirement` is None if no known release will do."""

    requirement: str | None
    reason: str


def advise(wheel: AuditedWheel, findings: Sequence[Finding], asked: Sequence[str]) -> Advice:
    """`asked` names the builds that it was to be held to, which may not all be known."""
    if (own := wheel.claims.accelerator) and own.is_apart and not wheel.torches:
        return Advice(None, f"cannot tell without a torch build for {own.brand}")
    if not wheel.torches and not wheel.table.torches:
        return Advice(
            None, f"cannot tell without a torch build for {wheel.claims.platform.in_words}"
        )
    advice = _by_trying(wheel, findings)
    if not advice.requirement and wheel.wants(GapKind.GPU_TORCH):
        return Advice(None, "cannot tell without a torch build for a GPU")
    if advice.requirement:
        unknown = sorted({*asked} - {*map(str, wheel.torches)})
        if admitted := [*SpecifierSet(advice.requirement.removeprefix("torch")).filter(unknown)]:
            return Advice(None, f"{advice.requirement} allows {admitted[0]}, which was not checked")
    return advice


def _by_trying(wheel: AuditedWheel, findings: Sequence[Finding]) -> Advice:
    claims = wheel.claims
    torches = {torch.build: torch for torch in for_pythons(claims)} | dict(wheel.torches)
    releases = {build.release for build in torches if claims.admits(str(build))}
    links = try_on(wheel, [it for it in torches.values() if it.build.release in releases])
    if not uses_torch(wheel.scopes) and all(links.values()) and _will_do(_link(wheel, NO_TORCH)):
        return Advice(claims.declared, "as declared; it does not link torch")
    if _is_true_already(wheel, links, findings):
        is_at_risk = wheel.wants(GapKind.BORROWED) and claims.admits(_after(max(torches).release))
        reason = f"as declared, though {_MAY_DROP}" if is_at_risk else "as declared"
        return without_failing(claims.declared, reason, links)
    links |= try_on(wheel, [it for it in torches.values() if it.build not in links])
    links = dict(sorted(links.items()))
    if not (good := [release for release, does in by_release(wheel, links).items() if does]):
        if only := [build for build, does in links.items() if does]:
            return Advice(f"torch=={only[-1]}", "it fails on PyPI's build of that release")
        return Advice(None, "it fails on every known torch build")
    requirement, reason = _pin(wheel, good) if wheel.classic_symbols else _range(wheel, links, good)
    return without_failing(requirement, reason, links)


def try_on(wheel: AuditedWheel, torches: Sequence[Torch]) -> dict[TorchBuild, bool]:
    """Whether each will do: it links, and no rule finds an error with that build."""
    links = {torch.build: _link(wheel, torch) for torch in torches}
    on_those = replace(wheel, torches={torch.build: torch for torch in torches}, links=links)
    findings = (found for check in BEYOND_LINKING for found in check(on_those))
    refused = {name for it in findings if it.severity is Severity.ERROR for name in it.torch}
    return {build: _will_do(it) and str(build) not in refused for build, it in links.items()}


def _link(wheel: AuditedWheel, torch: Torch) -> Linked:
    if wheel.torches.get(torch.build) is torch:
        return wheel.links[torch.build]
    return link(wheel.scopes, wheel.groups, torch, wheel.claims)


def _will_do(linked: Linked) -> bool:
    others = (gap.name for gap in linked.gaps if gap.kind is GapKind.OTHER_LIBRARY)
    return linked.verdict is Verdict.LINKS and not any(map(symbols.is_torchs_openmp, others))


def by_release(wheel: AuditedWheel, links: Links) -> dict[Version, bool]:
    """PyPI's build has no local version, so it cannot be ruled out apart from its release."""
    on_pypi = {build.release: does for build, does in links.items() if build in wheel.table.pypi}
    linking = {build.release for build, does in links.items() if does}
    return {build.release: on_pypi.get(build.release, build.release in linking) for build in links}


def _is_true_already(wheel: AuditedWheel, links: Links, findings: Sequence[Finding]) -> bool:
    claims, releases = wheel.claims, by_release(wheel, links)
    admitted = [build for build in links if claims.admits(str(build))]
    names_a_build = any(version.local for version in claims.named_versions())
    return (
        {links[it] if names_a_build else releases[it.release] for it in admitted} == {True}
        and len(claims.specifiers) == 1
        and not admits_older_than_shipped(claims)
        and not any(finding.rule in _AGAINST_THE_RANGE for finding in findings)
    )


def without_failing(requirement: str, reason: str, links: Links) -> Advice:
    """Rule out single builds, such as the CPU build of a release that is otherwise good."""
    own = requirement.removeprefix("torch")
    failing = [*SpecifierSet(own).filter(str(build) for build, does in links.items() if not does)]
    clauses = filter(None, [own, *(f"!={build}" for build in failing)])
    but = f", except {' and '.join(failing)}" if failing else ""
    return Advice(f"torch{','.join(clauses)}", reason + but)


def _pin(wheel: AuditedWheel, good: list[Version]) -> tuple[str, str]:
    """Of several, the one that it was most likely compiled against."""
    if len(good) == 1:
        return f"torch=={good[0]}", "the one known release that it links on"
    internals = {
        it.native.pybind11.internals for it in wheel.contents.libraries if it.native.pybind11
    }
    alike = {it.build.release for it in wheel.table.torches.values() if it.pybind11 in internals}
    recorded = [
        release for release in good if str(release) == wheel.contents.build_info.get("torch")
    ]
    admitted = [release for release in good if wheel.claims.admits(str(release))] or good
    likely = recorded or [release for release in admitted if release in alike] or admitted
    reason = f"it links on releases from {good[0]} to {good[-1]}, but its ABI needs an exact pin"
    if len(likely) > 1:
        reason += "; if it was compiled against another of them, pin that one"
    return f"torch=={likely[0]}", reason


def _range(wheel: AuditedWheel, links: Links, good: list[Version]) -> tuple[str, str]:
    releases, first, last = by_release(wheel, links), good[0], good[-1]
    clauses, reason = [f">={first}"], "the known releases that it links on"
    clauses += [f"!={it}" for it, does in releases.items() if first < it < last and not does]
    if later := [release for release in releases if release > last]:
        clauses.append(f"<{min(later)}")
    elif any(
        it.binary.release or any(map(Provider.GPU_RUNTIME.provides, it.needs))
        for it in wheel.scopes
    ):
        # Releases to come will have no library of their own here, and may bring another CUDA.
        clauses.append(f"<{_after(last)}")
    elif wheel.wants(GapKind.BORROWED):
        clauses.append(f"<{_after(last)}")
        reason += f"; {_MAY_DROP}"
    else:
        reason += f", and later ones, since it uses {_api_used(wheel)}"
    return "torch" + ",".join(clauses), reason


def _after(release: Version) -> str:
    return f"{release.major}.{release.minor + 1}"


def _api_used(wheel: AuditedWheel) -> str:
    """Of a wheel that has no classic symbols."""
    names = [name for scope in wheel.scopes for name in scope.imports]
    if any(map(symbols.SHIM.match, names)):
        return "the stable ABI"
    if wheel.wants(GapKind.TORCH_PYTHON):
        return "only torch's Python bindings"
    return "none of torch's API"
