"""`torchwheel build`."""

import contextlib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchwheel.build.dist import Reuse
from torchwheel.build.matrix import Matrix
from torchwheel.build.result import Result
from torchwheel.cli.commands import options
from torchwheel.cli.report import build as report
from torchwheel.cli.report.progress import show_progress
from torchwheel.errors import ExitStatus
from torchwheel.indexes.settings import IndexSettings
from torchwheel.plan import Cell, load_plan, require_projects
from torchwheel.plan.config.schema import provide_schema
from torchwheel.system import locks
from torchwheel.system.storage import Workspace, cache_folder


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    add_build_options(parser)
    parser.add_argument(
        "--force",
        action="store_true",
        help="build even what is up to date, reusing no compiled object",
    )


def add_build_options(parser: ArgumentParser) -> None:
    add_run_options(parser)
    options.add_jobs(parser)
    parser.add_argument(
        "--build-tag",
        type=options.positive,
        metavar="N",
        help="number a rebuild of a published wheel",
    )


def add_run_options(parser: ArgumentParser) -> None:
    options.add_sources(parser)
    options.add_json(parser)
    parser.add_argument("--all", action="store_true", help="print every cell and wheel in full")
    options.add_locked(parser)
    options.add_verbose(parser)


def run(arguments: Namespace) -> ExitStatus:
    with open_matrix(arguments) as (matrix, cells):
        results = matrix.build(cells, Reuse.NOBODYS if arguments.force else Reuse.THIS_MACHINES)
    return conclude(results, arguments)


def conclude(results: Sequence[Result], arguments: Namespace) -> ExitStatus:
    for result in results:
        result.adopt_recorded_failures()
    arguments.output.annotate(report.findings_of(results))
    if arguments.json:
        arguments.output.document |= report.as_json(results)
    else:
        report.print_summary(results, in_full=arguments.all)
    return ExitStatus.FAILED if any(result.error for result in results) else ExitStatus.OK


@contextlib.contextmanager
def open_matrix(arguments: Namespace) -> Iterator[tuple[Matrix, Sequence[Cell]]]:
    """The chosen cells, and a run with the options that `add_build_options` declares."""
    plan = load_plan(Path.cwd())
    cells = plan.select(arguments.cells)
    require_projects(cells)
    settings = IndexSettings.from_environment(arguments.find_links, offline=arguments.offline)
    workspace = Workspace(plan.config.root)
    workspace.create()
    provide_schema(plan.config.file)
    with (
        locks.in_use(workspace.folder, cache_folder()),
        show_progress(verbose=arguments.verbose, cells=len(cells)) as progress,
    ):
        jobs, build_tag = options.job_limit(arguments), str(arguments.build_tag or "")
        yield Matrix(workspace, settings, progress, jobs, arguments.locked, build_tag), cells
