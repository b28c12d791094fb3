"""`torchwheel build`."""

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from torchwheel.build.dist import Reuse
from torchwheel.build.matrix import Built, Matrix, Outcome
from torchwheel.cli.commands import options
from torchwheel.cli.report import build as report
from torchwheel.cli.report.progress import show_progress
from torchwheel.errors import ExitStatus
from torchwheel.indexes.settings import IndexSettings
from torchwheel.plan.cells import Cell, Plan, load_plan, require_projects
from torchwheel.system.storage import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    add_build_options(parser)
    parser.add_argument("--force", action="store_true", help="build even what is up to date")


def add_build_options(parser: ArgumentParser) -> None:
    options.add_sources(parser)
    options.add_json(parser)
    parser.add_argument("--locked", action="store_true", help="install from locks/, or fail")
    parser.add_argument(
        "-j", "--jobs", type=options.positive, help="compiles at a time (default: what fits)"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="show every tool's output")


def run(arguments: Namespace) -> ExitStatus:
    plan = load_plan(Path.cwd())
    reuse = Reuse.NOBODYS if arguments.force else Reuse.THIS_MACHINES
    outcomes = build_cells(plan, plan.select(arguments.cells), reuse, arguments)
    if arguments.json:
        print(json.dumps(report.as_json(outcomes), indent=2))
    else:
        report.print_summary(outcomes)
    all_built = all(isinstance(outcome, Built) for outcome in outcomes)
    return ExitStatus.OK if all_built else ExitStatus.FAILED


def build_cells(
    plan: Plan, cells: Sequence[Cell], reuse: Reuse, arguments: Namespace
) -> list[Outcome]:
    """Build with the options that `add_build_options` declares."""
    require_projects(cells)
    settings = IndexSettings.from_environment(arguments.find_links, offline=arguments.offline)
    with show_progress(verbose=arguments.verbose) as progress:
        jobs = compile_jobs(arguments)
        workspace = Workspace(plan.config.root)
        return Matrix(workspace, settings, progress, jobs, reuse, arguments.locked).build(cells)


def compile_jobs(arguments: Namespace) -> int | None:
    value = str(arguments.jobs or os.environ.get("MAX_JOBS", ""))
    return int(value) if value.isdecimal() else None
