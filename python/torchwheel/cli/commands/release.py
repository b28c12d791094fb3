"""`torchwheel release`."""

import functools
import json
from argparse import ArgumentParser, Namespace

from rich.filesize import decimal
from rich.text import Text

from torchwheel.build.dist import Reuse
from torchwheel.build.records import Record
from torchwheel.build.testing import check_old_cpu
from torchwheel.cli.commands import options
from torchwheel.cli.commands.build import add_build_options, open_matrix
from torchwheel.cli.report import build as report
from torchwheel.cli.report.terminal import console, print_findings, print_table
from torchwheel.errors import ExitStatus
from torchwheel.findings import render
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
    if arguments.json:
        files = [_as_json(record) for record in review.records]
        findings = [render.as_json(finding) for finding in review.findings]
        own = {"ok": review.status is ExitStatus.OK, "files": files, "findings": findings}
        print(json.dumps(own | report.as_json(results), indent=2))
        return review.status
    if failed := [result for result in results if result.error]:
        report.print_summary(failed)
    else:
        rows = [[r.file, decimal(r.size), (r.revision or "-")[:10]] for r in review.records]
        print_table(["file", "size", "revision"], rows, map(_details, review.records))
    print_findings(review.findings)
    if review.status is ExitStatus.OK:
        console().print(
            f"The release passed. {_TO_PYPI if for_pypi else _ELSEWHERE}", style="green"
        )
    else:
        reason = ": a check has not been made" if review.status is ExitStatus.UNCHECKED else ""
        console().print(f"The release did not pass{reason}.", style="bold red")
    return review.status


def _as_json(record: Record) -> dict[str, object]:
    only_emulated = emulated.ids(record)
    return record.as_json() | ({"emulated": only_emulated} if only_emulated else {})


def _details(record: Record) -> list[Text]:
    text = emulated.in_words(record)
    own = [Text.assemble((f"  {'emulated':13}", "yellow"), text)] if text else []
    return [*own, *report.in_a_release(record)]
