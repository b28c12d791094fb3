"""`torchwheel release`."""

import functools
from argparse import ArgumentParser, Namespace

from torchwheel.build.dist import Reuse
from torchwheel.build.records import Record
from torchwheel.build.testing import check_old_cpu
from torchwheel.cli.commands import options
from torchwheel.cli.commands.build import add_build_options, open_matrix
from torchwheel.cli.report import build as report
from torchwheel.cli.report.lines import print_lines
from torchwheel.cli.report.terminal import print_findings
from torchwheel.errors import ExitStatus
from torchwheel.findings import render
from torchwheel.findings.render import Line
from torchwheel.release import emulated, verdict
from torchwheel.release.remote import Index
from torchwheel.release.review import review_release
from torchwheel.release.sources import require_readable
from torchwheel.system import locks

_TO_PYPI = "`torchwheel publish` uploads it."
_ELSEWHERE = (
    "`torchwheel index FOLDER` adds it to a static index, and "
    "`torchwheel publish --publish-url URL` uploads it to a server."
)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    add_build_options(parser)
    parser.add_argument(
        "--check-url", metavar="URL", help="the index that lists what is published (default: PyPI)"
    )


def run(arguments: Namespace) -> ExitStatus:
    with open_matrix(arguments) as (matrix, cells), locks.locked(matrix.workspace.lock("release")):
        for_pypi = any(cell.target.destination == "pypi" for cell in cells)
        index = Index.for_review(arguments.check_url, matrix.settings, for_pypi=for_pypi)
        verdict.withdraw(matrix.workspace)
        require_readable(matrix.workspace.root)
        whole = {it.id: it for cell in cells for it in cell.bundled}
        results = matrix.build([*whole.values()], Reuse.ANY_MACHINES)
        for result in results:
            matrix.cancellably(functools.partial(check_old_cpu, matrix, result))
        is_partial = bool(arguments.cells)
        review = matrix.cancellably(
            lambda: review_release(matrix, results, index, is_partial=is_partial)
        )
    arguments.output.annotate([*review.findings, *report.findings_of(results)])
    if arguments.json:
        files = [_as_json(record) for record in review.records]
        findings = [render.as_json(finding) for finding in review.findings]
        own = {"ok": review.status is ExitStatus.OK, "files": files, "findings": findings}
        arguments.output.document |= own | report.as_json(results)
        return review.status
    has_failed = any(result.error for result in results)
    report.print_release(results, [] if has_failed else review.records, in_full=arguments.all)
    print_findings(review.findings)
    if review.status is ExitStatus.OK:
        advice = _TO_PYPI if for_pypi else _ELSEWHERE
        print_lines([Line(0, "The release passed.", advice, "green", is_prose=True)])
    else:
        reason = ": a check has not run" if review.status is ExitStatus.UNCHECKED else ""
        print_lines([Line(0, f"The release did not pass{reason}.", style="bold red")])
    report.print_failures(results)
    return review.status


def _as_json(record: Record) -> dict[str, object]:
    only_emulated = emulated.ids(record)
    return record.as_json() | ({"emulated": only_emulated} if only_emulated else {})
