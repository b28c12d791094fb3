"""Audit a bundle as one wheel for each of its builds, and add up what is found."""

from collections.abc import Callable
from dataclasses import replace

from torchwheel.audit.engine import Audit, Criteria
from torchwheel.audit.torches import Torch
from torchwheel.wheel.contents import Contents


def audit_bundle(
    contents: Contents, criteria: Criteria, audit: Callable[[Contents, Criteria], Audit]
) -> Audit:
    assert contents.bundle
    audits = []
    for build in contents.bundle.builds:
        own = [
            it
            for it in criteria.torches
            if isinstance(it, Torch) and it.build.release == build.release
        ]
        if own or not criteria.torches:
            audits.append(audit(contents.for_torch(build), replace(criteria, torches=own)))
    return replace(
        audits[-1],
        status=max(it.status for it in audits),
        findings=[*dict.fromkeys(found for it in audits for found in it.findings)],
        verdicts={name: verdict for it in audits for name, verdict in it.verdicts.items()},
    )
