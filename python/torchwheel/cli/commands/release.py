"""`torchwheel release`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.build.dist import Reuse
from torchwheel.build.matrix import Failed
from torchwheel.cli.commands.build import add_build_options, build_cells, compile_jobs
from torchwheel.cli.report import build as build_report
from torchwheel.cli.report import release as report
from torchwheel.cli.report.progress import show_progress
from torchwheel.errors import ExitStatus
from torchwheel.indexes.settings import IndexSettings
from torchwheel.plan.cells import load_plan
from torchwheel.release import verdict
from torchwheel.release.remote import Index
from torchwheel.release.review import review_release
from torchwheel.release.sdists import Sdists
from torchwheel.system import locks, storage


def add_arguments(parser: ArgumentParser) -> None:
    add_build_options(parser)
    parser.add_argument(
        "--check-url", metavar="URL", help="the index that lists what is published (default: PyPI)"
    )


def run(arguments: Namespace) -> ExitStatus:
    plan = load_plan(Path.cwd())
    settings = IndexSettings.from_environment(arguments.find_links, offline=arguments.offline)
    for_pypi = any(target.destination == "pypi" for target in plan.config.targets)
    index = Index.for_review(arguments.check_url, settings, for_pypi=for_pypi)
    workspace = storage.Workspace(plan.config.root)
    workspace.create()
    with (
        locks.in_use(workspace.folder, storage.cache_folder()),
        storage.locked(workspace.lock("release")),
    ):
        verdict.withdraw(workspace)
        outcomes = build_cells(plan, plan.cells, Reuse.ANY_MACHINES, arguments)
        with show_progress(verbose=arguments.verbose) as progress:
            sdists = Sdists(
                workspace, settings, progress, compile_jobs(arguments), arguments.locked
            )
            review = review_release(workspace, outcomes, sdists, index)
    if arguments.json:
        print(json.dumps(report.as_json(review) | build_report.as_json(outcomes), indent=2))
        return review.status
    if failed := [outcome for outcome in outcomes if isinstance(outcome, Failed)]:
        build_report.print_summary(failed)
    report.print_review(review, for_pypi=for_pypi)
    return review.status
