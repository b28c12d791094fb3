"""Audit one wheel: read it, examine it, and weigh what is found."""

from pathlib import Path

from torchwheel.audit.advice import advise
from torchwheel.audit.examination import examine
from torchwheel.audit.gpus import coverage
from torchwheel.audit.model import Audit, Criteria, status_for
from torchwheel.audit.rules import checks_on
from torchwheel.audit.torches import Torch
from torchwheel.wheel.contents import Contents, read_contents


def audit_wheel(path: Path, criteria: Criteria) -> Audit:
    """Raises UnreadableError, or UncheckedError for a platform that the audit does not know."""
    given = (torch.platform for torch in criteria.torches if isinstance(torch, Torch))
    return audit_contents(path.name, read_contents(path, next(given, None)), criteria)


def audit_contents(file: str, contents: Contents, criteria: Criteria) -> Audit:
    if contents.bundle:
        from torchwheel.audit.bundles import audit_bundle  # other wheels need not load it

        return audit_bundle(file, contents, contents.bundle, criteria)
    seen = examine(
        contents, criteria, checks_on(contents.platform.system), criteria.torches or None
    )
    wheel, findings = seen.wheel, criteria.weigh(seen.findings, {})
    has_advice = criteria.with_advice and wheel.is_torchs and wheel.scopes
    return Audit(
        file,
        status_for(findings),
        findings,
        seen.verdicts,
        coverage(contents, seen.spare),
        wheel.claims.declared if wheel.claims.requires_torch else None,
        advise(wheel, seen.findings, [*seen.verdicts]) if has_advice else None,
        seen.not_checked,
        contents.platform,
        has_libraries=bool(contents.libraries),
    )
