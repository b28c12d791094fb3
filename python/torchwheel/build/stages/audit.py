"""The gate: a wheel goes on to its smoke test only if it passes the audit."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager

from torchwheel.audit.engine import Criteria, audit_wheel
from torchwheel.audit.torches import Torch, read_installed
from torchwheel.build.background import meanwhile
from torchwheel.build.job import Job
from torchwheel.errors import BuildError, UncheckedError
from torchwheel.findings import Finding, Severity
from torchwheel.findings.render import first_details
from torchwheel.findings.rules import Rule
from torchwheel.install.venv import Venv
from torchwheel.wheel.archive import UnreadableError
from torchwheel.wheel.distribution import Wheel


def reading_torch(job: Job, venv: Venv) -> AbstractContextManager[Callable[[], Torch]]:
    """The files of the torch that a wheel was built with, never a table of the same name."""
    return meanwhile(job, lambda _: read_installed(venv.site_packages))


def audit_build(job: Job, wheel: Wheel, wait_for_torch: Callable[[], Torch]) -> None:
    target = job.cell.target
    # Others' wheels get a warning for these. Ours have them only if a stage has gone wrong.
    strict = [Rule.BUILDER_RPATH, *[Rule.BORROWED_LIBSTDCXX] * (target.toolchain == "managed")]
    try:
        torch = wait_for_torch()
        criteria = Criteria(
            [torch], target.archs, target.waive, strict, target.no_vendor, with_advice=False
        )
        audit = audit_wheel(wheel.path, criteria)
    except UnreadableError as error:
        raise BuildError(f"the audit stopped: {error.problem}", fix=error.fix) from None
    except UncheckedError as error:
        job.checks.skipped.append(f"the audit ({error.problem})")
        return

    if errors := [finding for finding in audit.findings if finding.severity is Severity.ERROR]:
        rules = list(dict.fromkeys(finding.rule for finding in errors))
        raise BuildError(
            f"{audit.file} fails the audit",
            evidence="\n".join(map(_describe, errors)),
            fix="; ".join(dict.fromkeys(finding.fix for finding in errors))
            + f"; or accept it with waive = {json.dumps(rules)}",
        )
    for finding in audit.findings:
        job.runner.write(_describe(finding))
        job.note(f"audit, {finding.severity} {finding.rule}: {finding.message}")
    job.checks.passed.append(f"the audit, against torch {torch.build}")


def _describe(finding: Finding) -> str:
    return "\n  ".join([f"{finding.rule}: {finding.message}", *first_details(finding)])
