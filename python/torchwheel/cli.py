"""The command line: parse, call one command, and turn its errors into an exit status."""

import argparse
import importlib
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from torchwheel import __version__
from torchwheel.errors import ExitStatus, TorchwheelError
from torchwheel.report import errors


def main(argv: Sequence[str] | None = None) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # how CI cancels a job
    sys.exit(run(argv))


def run(argv: Sequence[str] | None = None) -> ExitStatus:
    arguments = parser().parse_args(argv)
    try:
        command = importlib.import_module(f"torchwheel.commands.{arguments.command}")
        return ExitStatus(command.run(arguments))
    except KeyboardInterrupt:
        return _fail(TorchwheelError("interrupted"), arguments, ExitStatus.INTERRUPTED)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitStatus.FAILED
    except OSError as error:
        failure = TorchwheelError(str(error), fix="check that path, and the free disk space")
        return _fail(failure, arguments, failure.status)
    except TorchwheelError as error:
        return _fail(error, arguments, error.status)


def _fail(error: TorchwheelError, arguments: argparse.Namespace, status: ExitStatus) -> ExitStatus:
    print(errors.describe(error), file=sys.stderr)
    if getattr(arguments, "json", False):
        print(json.dumps({"error": errors.as_json(error)}, indent=2))
    return status


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="torchwheel",
        description="Build a PyTorch extension for every torch variant, and check that it loads.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"torchwheel {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, add_arguments) in _COMMANDS.items():
        add_arguments(
            commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        )
    return top


def _cells(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "cells", nargs="*", metavar="TARGET", help="targets or cell ids (default: all)"
    )


def _json(command: argparse._ActionsContainer) -> None:
    command.add_argument("--json", action="store_true", help="print one JSON document")


def _sources(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--find-links", action="append", default=[], metavar="FOLDER", help="a wheelhouse"
    )
    command.add_argument("--offline", action="store_true", help="use only what is cached")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, found {text!r}")
    return int(text)


def _build(command: argparse.ArgumentParser) -> None:
    _cells(command)
    _sources(command)
    _json(command)
    command.add_argument(
        "-j", "--jobs", type=_positive, help="compiles at a time (default: by cores and memory)"
    )
    command.add_argument("-v", "--verbose", action="store_true", help="show every tool's output")


def _list(command: argparse.ArgumentParser) -> None:
    _cells(command)
    form = command.add_mutually_exclusive_group()
    _json(form)
    form.add_argument("--github", action="store_true", help="print a GitHub Actions matrix")


_COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None]]] = {
    "build": ("build wheels, check them, and put them in dist/", _build),
    "list": ("show the cells of the matrix", _list),
}
