"""The command line: parse, call one command, and turn its errors into an exit status."""

import argparse
import errno
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from torchwheel import __version__
from torchwheel.cli import helping
from torchwheel.cli.report.output import Output, reporting
from torchwheel.errors import ExitStatus, TorchwheelError, UsageError

# Each is a module in `commands`.
COMMANDS = {
    "build": "build wheels, check them, and put them in dist/",
    "test": "check the wheels in dist/ on this machine, and add to their records",
    "dev": "bring a kept venv up to date with the checkout, and run a command or a shell in it",
    "doctor": "say what this machine can build, from which sources, and what is missing",
    "clean": "show and free the disk space that torchwheel uses",
    "init": "set up an existing project, or start one in an empty folder",
    "audit": "say which torch releases a wheel links against, and what else is wrong with it",
    "list": "show the cells of the matrix",
    "lock": "save each cell's resolved environment in locks/",
    "check": "find torch pins that disagree with the matrix",
    "bump": "move torch to another release, with every pin that follows it",
    "index": "add the wheels in dist/ to a static package index",
    "release": "build what is missing and the sdists, then check dist/ as a whole",
    "publish": "upload a release that passed",
}
_NEED_LINUX = {"build", "test", "dev", "doctor", "lock", "release"}


def main() -> NoReturn:
    # CI cancels a job with either, and may have started it with SIGINT ignored.
    for request in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request, signal.default_int_handler)
    if "_ARGCOMPLETE" in os.environ:
        from torchwheel.cli import completion

        completion.complete(_parser(completion.command_being_typed()))
    _prepare_output()
    gc.set_threshold(50_000)  # at Python's 700, it takes a sixth of the start-up
    status = run(sys.argv[1:])
    if status is ExitStatus.INTERRUPTED:
        from torchwheel.system.process import exit_now

        exit_now(status)
    gc.freeze()  # and as long again on exit
    sys.exit(status)


def run(argv: Sequence[str]) -> ExitStatus:
    given = argparse.Namespace(command=[])
    if [*argv[:1]] == ["dev"] and "--" in argv:  # argparse would look for options in the rest
        argv, given.command = argv[: argv.index("--")], argv[argv.index("--") + 1 :]
    if "TORCHWHEEL_DEV" in os.environ:
        from torchwheel.dev.command import leave

        leave()
    wants_help = not {"-h", "--help"}.isdisjoint(argv)
    try:
        with reporting(as_json="--json" in argv and not wants_help) as given.output:
            return _call(argv, given, given.output, wants_help=wants_help)
    except OSError as error:
        if not _is_closed_pipe(error):  # if it is, the reader, such as `head`, has seen enough
            print(f"error: the output could not be written: {error}", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitStatus.FAILED


def _call(
    argv: Sequence[str], given: argparse.Namespace, output: Output, *, wants_help: bool
) -> ExitStatus:
    try:
        chosen = argv[0] if argv else None
        if chosen in _NEED_LINUX and not wants_help:
            from torchwheel.system.linux import require_linux

            require_linux(chosen)
        arguments, unknown = _parser(chosen).parse_known_args(argv, given)
        if unknown:  # argparse would show the usage of the whole program
            problem = f"unrecognized arguments: {' '.join(unknown)}"
            raise UsageError(problem, fix=f"see `torchwheel {chosen} --help`")
        return ExitStatus(arguments.run(arguments))
    except KeyboardInterrupt:
        output.fail(TorchwheelError("interrupted"))
        return ExitStatus.INTERRUPTED
    except OSError as error:
        if _is_closed_pipe(error):
            raise
        from torchwheel.findings.diagnosis import explain_os_error

        output.fail(explain_os_error(error))
        return ExitStatus.FAILED
    except TorchwheelError as error:
        output.fail(error)
        return error.status


def _prepare_output() -> None:
    # Windows gives a pipe or a file the local code page, but a CI summary or a patch is UTF-8.
    is_local = sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING")
    # What is quoted from a file can hold any bytes.
    for stream, errors in ((sys.stdout, "replace"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if is_local else None, errors=errors)


def _is_closed_pipe(error: OSError) -> bool:
    as_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return as_on_windows or isinstance(error, BrokenPipeError)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """As any other error, so that --json has it too."""
        self.print_usage(sys.stderr)
        raise UsageError(message, fix=f"see `{self.prog} --help`")


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """Only the chosen command is imported, so `--help` does not pay for all of them."""
    parser = _Parser(
        prog="torchwheel",
        description="Build a PyTorch extension for every torch variant, and check that it loads.",
        allow_abbrev=False,  # or every new option would break someone's abbreviation
    )
    parser.add_argument("--version", action="version", version=f"torchwheel {__version__}")
    helping.add_completion(parser)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"torchwheel.cli.commands.{name}")
            module.add_arguments(command)
            helping.add_examples(command, name)
            command.set_defaults(run=module.run)
    return parser
