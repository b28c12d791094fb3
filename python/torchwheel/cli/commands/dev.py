"""`torchwheel dev`."""

import contextlib
import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import NoReturn

from torchwheel.cli.commands import options
from torchwheel.dev import command
from torchwheel.dev.choice import choose
from torchwheel.dev.place import Place
from torchwheel.dev.update import Options, update
from torchwheel.system import Progress


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION...] TARGET [-- COMMAND...]"
    parser.add_argument("target", metavar="TARGET", help="a target, a cell id, or a pattern")
    options.add_sources(parser)
    parser.add_argument("--locked", action="store_true", help="install from locks/, or fail")
    parser.add_argument(
        "-j", "--jobs", type=options.positive, help="compiles at a time (default: what fits)"
    )
    parser.add_argument("--rebuild", action="store_true", help="run the backend in any case")
    parser.add_argument("-v", "--verbose", action="store_true", help="show every tool's output")


def run(arguments: Namespace) -> NoReturn:
    cell_id, count = choose(Path.cwd(), arguments.target)
    place = Place.of(Path.cwd(), cell_id)

    def say(text: str) -> None:
        print(f"[{cell_id}] {text}", file=sys.stderr)

    def show() -> contextlib.AbstractContextManager[Progress]:
        from torchwheel.cli.report.progress import show_progress

        return show_progress(verbose=arguments.verbose)

    if count > 1:
        say(f"chosen from the {count} cells of {arguments.target}; give an id for another")
    jobs = str(arguments.jobs or os.environ.get("MAX_JOBS", ""))
    chosen = Options(
        arguments.find_links, arguments.offline, arguments.locked,
        int(jobs) if jobs.isdecimal() else None, arguments.rebuild, arguments.verbose,
    )  # fmt: skip
    place.occupy()
    state = update(place, chosen, say, show)
    if not arguments.command:
        say(f"a shell in {place.venv}; `exit` leaves it")
    command.run(place, state.exports, arguments.command)
