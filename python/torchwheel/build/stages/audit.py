"""A wheel goes on to its smoke test only if it passes the audit."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torchwheel.audit.engine import audit_wheel
from torchwheel.audit.model import Criteria
from torchwheel.audit.torches import Torch, read_installed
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
_CORE = "libc10.so"


@CheckId.AUDIT.judging()
def audit_build(cell: Cell, wheel: Wheel, site_packages: Path, log: Log) -> list[Check]:
    """Against the files of the torch that it was built with, never a table of the same name."""
    target = cell.target
    strict = [*_STRICT, *(["borrowed-libstdcxx"] if target.is_managed else [])]
    try:
        torch = read_installed(site_packages)
        is_for_all = bool(cell.parts) and not cell.accelerator.has_gpu
        variants = _other_variants(torch) if is_for_all else []
        akin = [it for it in variants if _is_same_source(torch, it)]
        criteria = Criteria(
            torches=[torch, *akin],
            archs=target.archs,
            waive=target.waive,
            strict=strict,
            not_vendored=target.no_vendor,
            with_advice=False,
            only_build=cell.torch,
        )
        audit = audit_wheel(wheel.path, criteria)
    except UnreadableError as error:
        raise BuildError(f"the audit stopped: {error.problem}", fix=error.fix) from None
    except UncheckedError as error:
        return [CheckId.AUDIT.not_run("the audit", error.problem, transient=True)]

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
    own = CheckId.AUDIT.passed(f"the audit, against torch {torch.build}")
    return [own, *(_on_variants(variants, akin) if is_for_all else ())]


def _other_variants(torch: Torch) -> list[Torch]:
    """A cpu bundle takes one build on all the variants of a release."""
    from torchwheel.audit.torches.lookup import known_variants  # slow to import

    known = known_variants(torch.build.release, torch.platform)
    return [it for it in known if it.build != torch.build]


def _is_same_source(installed: Torch, variant: Torch) -> bool:
    """Any index can give a torch that number. Two variants of one have nearly the same c10."""
    ours, theirs = installed.by_name.get(_CORE), variant.by_name.get(_CORE)
    if not ours or not theirs or not isinstance(names := ours.exports, frozenset):
        return False
    return 2 * sum(name in theirs.exports for name in names) > len(names)


def _on_variants(known: Sequence[Torch], checked: Sequence[Torch]) -> Iterator[Check]:
    """A release waits for none that was left out: there is no telling which variants exist."""
    for torch in known:
        subject = f"the audit, against torch {torch.build}"
        if any(torch is it for it in checked):
            yield replace(CheckId.AUDIT.passed(subject), torch=str(torch.build))
        else:
            reason = "the installed torch has that version, but was built from other sources"
            yield CheckId.AUDIT.left_out(subject, reason)
    yield CheckId.AUDIT.left_out(
        "the audit, against other variants of torch",
        "torchwheel has no list of their symbols; `torchwheel audit --torch` fetches one",
    )


def _describe(finding: Finding) -> str:
    return "\n  ".join([f"{finding.rule}: {finding.message}", *first_details(finding)])
