"""`torchwheel release`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.build.dist import Reuse
from torchwheel.build.matrix import Failed
from torchwheel.cli.commands.build import add_build_options, open_matrix
from torchwheel.cli.commands.options import index_settings
from torchwheel.cli.report import build as build_report
from torchwheel.cli.report import release as report
from torchwheel.errors import ExitStatus
from torchwheel.plan.cells import load_plan, require_projects
from torchwheel.release import verdict
from torchwheel.release.remote import Index
from torchwheel.release.review import review_release
from torchwheel.system import locks


def add_arguments(parser: ArgumentParser) -> None:
    add_build_options(parser)
    parser.add_argument(
        "--check-url", metavar="URL", help="the index that lists what is published (default: PyPI)"
    )


def run(arguments: Namespace) -> ExitStatus:
    plan = load_plan(Path.cwd())
    require_projects(plan.cells)
    for_pypi = any(target.destination == "pypi" for target in plan.config.targets)
    index = Index.for_review(arguments.check_url, index_settings(arguments), for_pypi=for_pypi)
    with open_matrix(plan, arguments) as matrix, locks.locked(matrix.workspace.lock("release")):
        verdict.withdraw(matrix.workspace)
        results = matrix.build(plan.cells, Reuse.ANY_MACHINES)
        review = review_release(matrix, results, index)
    if arguments.json:
        print(json.dumps(report.as_json(review) | build_report.as_json(results), indent=2))
        return review.status
    if failed := [result for result in results if isinstance(result, Failed)]:
        build_report.print_summary(failed)
    report.print_review(review, for_pypi=for_pypi)
    return review.status
