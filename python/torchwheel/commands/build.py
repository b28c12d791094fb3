"""`torchwheel build`."""

import json
import os
from argparse import Namespace
from pathlib import Path

from torchwheel.errors import ExitStatus, UsageError
from torchwheel.install.settings import IndexSettings
from torchwheel.matrix import Built, Matrix
from torchwheel.plan import load_plan
from torchwheel.report import build as report
from torchwheel.report.progress import show_progress
from torchwheel.storage import Workspace


def run(arguments: Namespace) -> ExitStatus:
    plan = load_plan(Path.cwd())
    cells = plan.select(arguments.cells)
    if unbuildable := [cell.project for cell in cells if not cell.project.is_buildable]:
        raise UsageError(
            f"{unbuildable[0].folder} has no pyproject.toml and no setup.py",
            fix="set `source` to the extension's folder, or `pyproject` to its pyproject",
        )
    settings = IndexSettings.from_environment(arguments.find_links, offline=arguments.offline)
    with show_progress(verbose=arguments.verbose) as progress:
        jobs = arguments.jobs or _inherited_jobs()
        outcomes = Matrix(Workspace(plan.config.root), settings, progress, jobs).build(cells)
    if arguments.json:
        print(json.dumps(report.as_json(outcomes), indent=2))
    else:
        report.print_summary(outcomes)
    all_built = all(isinstance(outcome, Built) for outcome in outcomes)
    return ExitStatus.OK if all_built else ExitStatus.FAILED


def _inherited_jobs() -> int | None:
    value = os.environ.get("MAX_JOBS", "")
    return int(value) if value.isdecimal() else None
