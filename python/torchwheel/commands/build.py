"""`torchwheel build`."""

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from torchwheel.commands import options
from torchwheel.errors import ExitStatus, UsageError
from torchwheel.install.settings import IndexSettings
from torchwheel.ledger import Reuse
from torchwheel.matrix import Built, Matrix, Outcome
from torchwheel.plan import Cell, Plan, load_plan
from torchwheel.report import build as report
from torchwheel.report.progress import show_progress
from torchwheel.storage import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    add_build_options(parser)
    parser.add_argument("--force", action="store_true", help="build even what is up to date")


def add_build_options(parser: ArgumentParser) -> None:
    options.add_sources(parser)
    options.add_json(parser)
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
    for project in (p for cell in cells for p in (cell.project, cell.parent) if p):
        if not project.declared_in.is_file():
            raise UsageError(
                f"{project.folder} has no pyproject.toml and no setup.py",
                fix="correct `source`, `pyproject` or `parent`",
            )
    settings = IndexSettings.from_environment(arguments.find_links, offline=arguments.offline)
    with show_progress(verbose=arguments.verbose) as progress:
        jobs = arguments.jobs or _inherited_jobs()
        return Matrix(Workspace(plan.config.root), settings, progress, jobs, reuse).build(cells)


def _inherited_jobs() -> int | None:
    value = os.environ.get("MAX_JOBS", "")
    return int(value) if value.isdecimal() else None
