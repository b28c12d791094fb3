"""A wheel goes on to its smoke test only if it passes the audit."""

import json
from pathlib import Path

from torchwheel.audit.engine import Criteria, audit_wheel
from torchwheel.audit.torches import read_installed
from torchwheel.errors import BuildError, UncheckedError
from torchwheel.findings import Finding, Severity
from torchwheel.findings.digest import by_cause, in_a_line
from torchwheel.findings.render import first_details
from torchwheel.plan import Cell, Check, CheckId
from torchwheel.system import Log
from torchwheel.wheel.archive import UnreadableError
from torchwheel.wheel.built import Wheel

# Others' wheels get a warning for these. In a build they can still be mended.
_STRICT = ("builder-rpath", "fast-math", "second-libstdcxx")


@CheckId.AUDIT.judging()
def audit_build(cell: Cell, wheel: Wheel, site_packages: Path, log: Log) -> Check:
    """Against the files of the torch that it was built with, never a table of the same name."""
    target = cell.target
    strict = [*_STRICT, *(["borrowed-libstdcxx"] if target.is_managed else [])]
    try:
        torch = read_installed(site_packages)
        criteria = Criteria(
            [torch], target.archs, target.waive, strict, target.no_vendor, with_advice=False
        )
        audit = audit_wheel(wheel.path, criteria)
    except UnreadableError as error:
        raise BuildError(f"the audit stopped: {error.problem}", fix=error.fix) from None
    except UncheckedError as error:
        return CheckId.AUDIT.not_run("the audit", error.problem, transient=True)

    if errors := [finding for finding in audit.findings if finding.severity is Severity.ERROR]:
        fixes = {finding.rule: finding.fix for finding in errors}
        waivers = json.dumps([*dict.fromkeys([*target.waive, *(it.waiver for it in errors)])])
        raise BuildError(
            f"{audit.file} fails the audit",
            evidence="\n".join(map(_describe, errors)),
            fix=f"{'; '.join(fixes.values())}; or accept it with waive = {waivers}",
        )
    for finding in audit.findings:
        log.write(_describe(finding))
    for alike in by_cause(audit.findings):
        log.note(f"audit, {alike[0].severity} {alike[0].rule}: {in_a_line(alike)}")
    for subject in audit.not_checked:
        log.note(f"audit, not checked: {subject}")
    return CheckId.AUDIT.passed(f"the audit, against torch {torch.build}")


def _describe(finding: Finding) -> str:
    return "\n  ".join([f"{finding.rule}: {finding.message}", *first_details(finding)])
