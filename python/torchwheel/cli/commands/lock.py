"""`torchwheel lock`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.build.matrix import Matrix
from torchwheel.cli.commands import options
from torchwheel.cli.report.progress import show_progress
from torchwheel.errors import ExitStatus
from torchwheel.indexes.settings import IndexSettings
from torchwheel.plan.cells import load_plan, require_projects
from torchwheel.system.storage import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    options.add_sources(parser)


def run(arguments: Namespace) -> ExitStatus:
    plan = load_plan(Path.cwd())
    cells = plan.select(arguments.cells)
    require_projects(cells)
    settings = IndexSettings.from_environment(arguments.find_links, offline=arguments.offline)
    with show_progress(verbose=False) as progress:
        written = Matrix(Workspace(plan.config.root), settings, progress).lock(cells)
    for path in written:
        print(f"wrote {path.relative_to(plan.config.root)}")
    return ExitStatus.OK
