"""Audit a bundle: each build as a wheel of its own, and once what is true only of the whole."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.version import Version

from torchwheel.audit import advice
from torchwheel.audit.claims import Claims, read_claims
from torchwheel.audit.examination import Examination, examine, of_users
from torchwheel.audit.gpus import least_coverage
from torchwheel.audit.linking.gaps import Verdict
from torchwheel.audit.model import Audit, Criteria, status_for
from torchwheel.audit.rules import OF_THE_WHOLE, Check, checks_on
from torchwheel.audit.rules.bundle import layout
from torchwheel.audit.subject import AuditedWheel
from torchwheel.audit.torches import Torch, selection
from torchwheel.audit.torches.lookup import known_variants
from torchwheel.audit.torches.selection import Unknown, build_chosen
from torchwheel.audit.torches.table import shipped
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding
from torchwheel.variants import TorchBuild
from torchwheel.variants.releases import requirement_for
from torchwheel.wheel.built import installed_path
from torchwheel.wheel.bundle import Bundle
from torchwheel.wheel.contents import Contents

Builds = Mapping[TorchBuild, Examination]


def audit_bundle(file: str, contents: Contents, bundle: Bundle, criteria: Criteria) -> Audit:
    claims = read_claims(contents)
    views = {build: contents.for_torch(build) for build in sorted(bundle.builds)}
    torches = selection.of_platform(criteria.torches, contents.platform)
    torches = torches or _of_users(contents, claims, views)
    # Each goes to the build that it gets at import. What has no number stays with the whole.
    versions = [(torch, _version_of(torch)) for torch in torches]
    numbered = [
        (torch, version, build_chosen(bundle, version)) for torch, version in versions if version
    ]
    refused = [version for _, version, build in numbered if not build]
    checks = [it for it in checks_on(contents.platform.system) if it not in OF_THE_WHOLE]
    builds = {
        build: examine(view, criteria, checks, [it for it, _, own in numbered if own == build])
        for build, view in views.items()
        if criteria.only_build in {None, build}
    }
    claimed = {member.name for view in views.values() for member in view.members}
    unclaimed = {member.name for member in contents.members} - claimed
    rest = [*OF_THE_WHOLE, *(_about(unclaimed, bundle, check) for check in checks)]
    whole = examine(contents, criteria, rest, [it for it, version in versions if not version])

    every = [*builds.values(), whole]
    found = [*layout(contents, bundle, unclaimed)]
    broken = {TorchBuild.parse(name) for it in found for name in it.torch}
    found += _refusals(bundle, refused)
    found += (it for each in every for it in each.findings)
    moved = {name: place for view in views.values() for name, place in view.moved.items()}
    findings = criteria.weigh(found, moved)
    verdicts = {name: verdict for each in every for name, verdict in each.verdicts.items()}
    failing = [*refused, *(version for _, version, build in numbered if build in broken)]
    asked = {build: it for build, it in builds.items() if it.verdicts} or builds
    not_checked = [text for each in asked.values() for text in each.not_checked]
    not_checked += () if criteria.torches else _not_checked(claims, builds)
    return Audit(
        file,
        status_for(findings),
        findings,
        verdicts | dict.fromkeys(map(str, failing), Verdict.FAILS),
        least_coverage({str(build): (it.wheel.contents, it.spare) for build, it in asked.items()}),
        claims.declared if claims.requires_torch else None,
        _advise(bundle, builds, broken) if criteria.with_advice else None,
        [*dict.fromkeys(not_checked)],
        contents.platform,
    )


def _of_users(
    contents: Contents, claims: Claims, views: Mapping[TorchBuild, Contents]
) -> list[Torch | Unknown]:
    torches: list[Torch | Unknown] = []
    for build, view in views.items():
        is_for_all = not build.variant.accelerator.has_gpu
        every = known_variants(build.release, contents.platform) if is_for_all else []
        torches += every or of_users(read_claims(view))
    # PyPI's torch is also what users get of a release that it lacks, or if it follows PyPI.
    table, releases = shipped(contents.platform), {build.release for build in views}
    follows_pypi = contents.build_info.get("target") == "pypi"
    return torches + [
        table.torches[build]
        for build, pythons in table.pypi.items()
        if claims.admits(str(build), pythons) and (follows_pypi or build.release not in releases)
    ]


def _version_of(torch: Torch | Unknown) -> Version | None:
    return selection.version_in(str(torch.build) if isinstance(torch, Torch) else torch.name)


def _about(members: Collection[str], bundle: Bundle, check: Check) -> Check:
    """The same check, for only those members. A library's stand-in is meant to be text."""

    def limited(wheel: AuditedWheel) -> Iterator[Finding]:
        for found in check(wheel):
            is_stand_in = installed_path(found.member or "") in bundle.stand_ins
            if found.member in members and not (is_stand_in and found.rule == "no-binary"):
                yield found

    return limited


def _refusals(bundle: Bundle, refused: Sequence[Version]) -> Iterator[Finding]:
    held = {build.release: build for build in sorted(bundle.builds)}
    if lacking := sorted(it for it in refused if Version(it.public) not in held):
        message = f"the bundle has no build for torch {', '.join(map(str, lacking))}"
        details = [f"it has builds for {', '.join(map(str, held.values()))}"]
        found = finding("torch-folder", None, message, details, lacking)
        yield replace(
            found, fix="add that release to `torch`, or exclude it in the requirement on torch"
        )
    for torch in refused:
        if own := held.get(Version(torch.public)):
            message = f"the bundle refuses torch {torch} at import, as it was built for {own}"
            found = finding("torch-folder", None, message, torch=[torch])
            yield replace(found, fix=f"build it for {torch.local} too, or install torch {own}")


def _not_checked(claims: Claims, builds: Builds) -> Iterator[str]:
    oldest = selection.OLDEST_SHIPPED
    if selection.admits_older_than_shipped(claims) and min(builds).release >= oldest:
        yield f"torch before {oldest}, which the wheel's requirement allows"
    if for_all := [it for it in builds if not it.variant.accelerator.has_gpu]:
        releases = ", ".join(str(it.release) for it in for_all)
        yield f"other variants of torch {releases}; to check one, name it with --torch"


def _advise(bundle: Bundle, builds: Builds, broken: Collection[TorchBuild]) -> advice.Advice:
    """As for any wheel, each known build that the requirement admits has been linked against."""
    links: dict[TorchBuild, bool] = {}
    good = []
    for build, examined in builds.items():
        wheel = examined.wheel
        known = {
            it: torch for it, torch in wheel.table.torches.items() if it.release == build.release
        }
        known |= wheel.torches
        taken = [it for it in known.values() if build_chosen(bundle, Version(str(it.build)))]
        if not taken:
            return advice.Advice(None, f"cannot tell without the symbols of torch {build}")
        own = dict.fromkeys(known, False)
        own |= {} if build in broken else advice.try_on(wheel, taken)
        good += [release for release, does in advice.by_release(wheel, own).items() if does]
        links |= own
    if not good:
        return advice.Advice(None, "it fails on PyPI's build of every release")
    reason = "the releases that it has a build for"
    reason += " and links on" if len(good) < len(builds) else ""
    return advice.without_failing(requirement_for(good), reason, links)
