"""`torchwheel doctor`."""

import functools
import json
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torchwheel.cli.commands import options
from torchwheel.cli.report import doctor as report
from torchwheel.errors import ExitStatus
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install.uv import Uv
from torchwheel.plan.cells import load_plan
from torchwheel.system.process import Runner
from torchwheel.toolchain.doctor import survey


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    options.add_sources(parser)
    options.add_json(parser)


def run(arguments: Namespace) -> ExitStatus:
    cells = load_plan(Path.cwd()).select(arguments.cells)
    settings = IndexSettings.from_environment(arguments.find_links, offline=arguments.offline)
    uv = Uv(Runner(), settings)
    with ThreadPoolExecutor() as pool:
        try:
            surveys = list(pool.map(functools.partial(survey, uv=uv), cells))
        finally:
            uv.runner.cancelled.set()  # after Ctrl-C, the pool would wait for the network
    if arguments.json:
        print(json.dumps(report.as_json(surveys), indent=2))
    else:
        report.print_surveys(surveys)
    return ExitStatus.OK if all(each.ok for each in surveys) else ExitStatus.FAILED
