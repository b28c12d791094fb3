"""`torchwheel audit`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from torchwheel.audit.engine import Audit, Refusal, Terms, audit_wheel
from torchwheel.audit.lookup import Lookup
from torchwheel.cli.commands import options
from torchwheel.cli.report import audit_data
from torchwheel.errors import ExitStatus, TorchwheelError, UncheckedError, UsageError
from torchwheel.findings.rules import parse_rules

if TYPE_CHECKING:
    from torchwheel.audit.fetch import Fetcher

_GRAVEST_FIRST = (ExitStatus.USAGE, ExitStatus.FAILED, ExitStatus.UNCHECKED, ExitStatus.OK)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("wheels", nargs="+", type=Path, metavar="WHEEL")
    parser.add_argument(
        "--torch",
        action="append",
        default=[],
        metavar="BUILD",
        help="such as 2.9.1+cu128, or the path of a torch wheel or a venv (default: all admitted)",
    )
    parser.add_argument(
        "--waive",
        action="append",
        default=[],
        metavar="RULE",
        help="let this rule not fail a wheel",
    )
    options.add_sources(parser)
    form = parser.add_mutually_exclusive_group()
    options.add_json(form)
    form.add_argument("--markdown", action="store_true", help="print Markdown, for a CI summary")


def run(arguments: Namespace) -> ExitStatus:
    try:
        waive = parse_rules(arguments.waive)
    except ValueError as error:
        raise UsageError(f"--waive: {error}") from None
    lookup = Lookup(lambda: _fetcher(arguments))
    terms = Terms([lookup.find(text) for text in dict.fromkeys(arguments.torch)], waive=waive)
    results = [_audit(path, terms) for path in arguments.wheels]
    if arguments.json:
        print(json.dumps(audit_data.as_json(results), indent=2))
    elif arguments.markdown:
        from torchwheel.cli.report.audit_markdown import as_markdown

        print(as_markdown(results))
    else:
        from torchwheel.cli.report.audit import print_report

        print_report(results)
    return min((result.status for result in results), key=_GRAVEST_FIRST.index)


def _audit(path: Path, terms: Terms) -> Audit | Refusal:
    try:
        return audit_wheel(path, terms)
    except TorchwheelError as error:
        return Refusal(path.name, error)
    except OSError as error:
        fix = "check that file, and the free space in the temporary folder"
        return Refusal(path.name, UncheckedError(str(error), fix=fix))


def _fetcher(arguments: Namespace) -> "Fetcher":
    from torchwheel.audit.fetch import Fetcher
    from torchwheel.indexes.settings import IndexSettings

    settings = IndexSettings.from_environment(arguments.find_links, offline=arguments.offline)
    return Fetcher(settings, lambda text: print(text, file=sys.stderr))
