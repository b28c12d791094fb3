"""`torchwheel audit`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchwheel.audit.engine import Audit, Criteria, audit_wheel
from torchwheel.audit.selection import Unknown
from torchwheel.audit.table import shipped
from torchwheel.audit.torches import Torch
from torchwheel.cli.commands import options
from torchwheel.errors import ExitStatus, TorchwheelError, UncheckedError, UsageError
from torchwheel.findings import render
from torchwheel.findings.rules import parse_waivers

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
        metavar="RULE[:MEMBERS]",
        help="let a rule not fail a wheel, or only the members that match a pattern",
    )
    options.add_sources(parser)
    form = parser.add_mutually_exclusive_group()
    options.add_json(form)
    parser.add_argument("--all", action="store_true", help="print every finding and symbol")
    form.add_argument("--markdown", action="store_true", help="print Markdown, for a CI summary")


def run(arguments: Namespace) -> ExitStatus:
    try:
        waive = parse_waivers(arguments.waive)
    except ValueError as error:
        raise UsageError(f"--waive: {error}") from None
    criteria = Criteria(_torches(arguments), waive=waive)
    results = [_audit(path, criteria) for path in arguments.wheels]
    if arguments.json:
        print(json.dumps({"wheels": [_as_json(result) for result in results]}, indent=2))
    else:
        from torchwheel.cli.report.audit import markdown_report, print_report

        if arguments.markdown:
            print(markdown_report(results, in_full=arguments.all))
        else:
            print_report(results, in_full=arguments.all)
    return min((result.status for result in results), key=_GRAVEST_FIRST.index)


def _torches(arguments: Namespace) -> Sequence[Torch | Unknown]:
    names = dict.fromkeys(arguments.torch)
    at_hand = [torch for name in names if (torch := shipped().named(name))]
    if len(at_hand) == len(names):
        return at_hand
    from torchwheel.audit.fetch import Fetcher  # slow to import
    from torchwheel.audit.lookup import find
    from torchwheel.indexes.settings import IndexSettings

    settings = IndexSettings.from_environment(arguments.find_links, offline=arguments.offline)
    fetcher = Fetcher(settings)
    return [find(name, fetcher) for name in names]


def _audit(path: Path, criteria: Criteria) -> Audit:
    try:
        return audit_wheel(path, criteria)
    except TorchwheelError as error:
        return Audit.refused(path.name, error)
    except OSError as error:
        fix = "check that file, and the free space in the temporary folder"
        return Audit.refused(path.name, UncheckedError(str(error), fix=fix))


def _as_json(audit: Audit) -> dict[str, object]:
    gpus = [
        {"arch": str(row.arch), "native": row.native, "ptx": row.from_ptx, "total": row.total}
        for row in audit.gpus
    ]
    return {
        "file": audit.file,
        "ok": audit.status is ExitStatus.OK,
        "torch": audit.verdicts,
        "findings": [render.as_json(replace(it, file=audit.file)) for it in audit.findings],
        "gpus": gpus,
        "not_checked": audit.not_checked,
        "declared": audit.declared,
        "requirement": audit.advice.requirement if audit.advice else None,
    }
