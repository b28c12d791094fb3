"""`torchwheel dev`."""

import contextlib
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
    options.add_locked(parser)
    options.add_jobs(parser)
    parser.add_argument("--rebuild", action="store_true", help="run the backend in any case")
    options.add_verbose(parser)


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
    chosen = Options(
        find_links=arguments.find_links,
        offline=arguments.offline,
        locked=arguments.locked,
        jobs=options.job_limit(arguments),
        rebuild=arguments.rebuild,
        verbose=arguments.verbose,
    )
    place.occupy()
    state = update(place, chosen, say, show)
    if not arguments.command:
        say(f"a shell in {place.venv}; `exit` leaves it")
    command.run(place, state.exports, arguments.command)
