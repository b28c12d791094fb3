"""The options that several commands share."""

import argparse
import glob
import os
from collections.abc import Iterable
from pathlib import Path


def add_cells(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cells",
        nargs="*",
        metavar="CELL",
        help="targets, cell ids, or patterns such as '*-cp312' (default: all)",
    )


def add_json(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def add_sources(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--find-links", action="append", default=[], metavar="FOLDER", help="a wheelhouse"
    )
    parser.add_argument(
        "--offline", action="store_true", help="download no package or source; use what is cached"
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j", "--jobs", type=positive, help="compiles at a time (default: what fits)"
    )


def add_locked(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--locked", action="store_true", help="install from locks/, or fail")


def add_verbose(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help="show every tool's output")


def job_limit(arguments: argparse.Namespace) -> int | None:
    """From `--jobs`, or else from the variable that torch's own build tools read."""
    jobs = str(arguments.jobs or os.environ.get("MAX_JOBS", ""))
    return int(jobs) if jobs.isdecimal() else None


def expanded(paths: Iterable[Path]) -> list[Path]:
    """Windows's shells leave `dist/*.whl` to the program. What matches nothing stays as it is."""
    found = []
    for path in paths:
        matches = [] if os.path.lexists(path) else glob.glob(str(path))  # noqa: PTH207
        found += [*map(Path, sorted(matches))] or [path]
    return found


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, found {text!r}")
    return int(text)
