"""`torchwheel audit`."""

import functools
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from torchwheel.audit.accelerators import build_meant
from torchwheel.audit.engine import audit_contents
from torchwheel.audit.model import Audit, Criteria
from torchwheel.audit.torches import Torch
from torchwheel.audit.torches.selection import Unknown, build_chosen, version_in
from torchwheel.audit.torches.table import shipped
from torchwheel.cli.commands import options
from torchwheel.errors import ExitStatus, TorchwheelError, UncheckedError, UsageError
from torchwheel.findings import render
from torchwheel.findings.rules import parse_waivers
from torchwheel.variants import Platform, Variant
from torchwheel.wheel.contents import Contents, read_contents

if TYPE_CHECKING:
    from torchwheel.audit.torches.lookup import Finder

_GRAVEST_FIRST = (ExitStatus.USAGE, ExitStatus.FAILED, ExitStatus.UNCHECKED, ExitStatus.OK)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("wheels", nargs="+", type=Path, metavar="WHEEL", help="built with any tool")
    parser.add_argument(
        "--torch",
        action="append",
        default=[],
        metavar="BUILD",
        help="such as 2.9.1+cu128, or the path of a torch wheel or a venv (default: all allowed)",
    )
    parser.add_argument(
        "--waive",
        action="append",
        default=[],
        metavar="RULE[:MEMBERS]",
        help="let a rule not fail a wheel, or only its files that match a pattern",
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
    torches = _Torches(arguments)
    results = [_audit(path, torches, waive) for path in options.expanded(arguments.wheels)]
    if arguments.json:
        arguments.output.document["wheels"] = [_as_json(result) for result in results]
    else:
        from torchwheel.cli.report.audit import markdown_report, print_report

        if arguments.markdown:
            print(markdown_report(results, in_full=arguments.all))
        else:
            print_report(results, in_full=arguments.all)
    return min((result.status for result in results), key=_GRAVEST_FIRST.index)


class _Torches:
    """What `--torch` names. Paths are read at once, and names when a platform needs them."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._versions = {text: version_in(text) for text in arguments.torch}
        paths = (text for text, version in self._versions.items() if not version)
        self._at_paths = {text: self._finder.at(Path(text)) for text in paths}

    @property
    def platform(self) -> Platform | None:
        """Of the first that is given by its path."""
        return next((it.platform for it in self._at_paths.values() if isinstance(it, Torch)), None)

    def for_wheel(self, contents: Contents) -> list[Torch | Unknown]:
        return [
            self._named(build_meant(version, contents.apparent_variant), contents)
            if version
            else self._at_paths[text]
            for text, version in self._versions.items()
        ]

    def _named(self, version: Version, contents: Contents) -> Torch | Unknown:
        variant = Variant(version.local or "")
        if variant.is_partial and variant.accelerator.is_apart:
            brand = variant.accelerator.brand
            return Unknown(
                str(version), f"the wheel is for {brand}, and does not say which release"
            )
        if torch := shipped(contents.platform).named(str(version)):
            return torch
        if contents.bundle and not build_chosen(contents.bundle, version):
            return Unknown(str(version), "no download is needed to tell that it is refused")
        return self._finder.named(version, contents.platform)

    @functools.cached_property
    def _finder(self) -> "Finder":
        from torchwheel.audit.torches.lookup import Finder  # slow to import
        from torchwheel.indexes.settings import IndexSettings

        links, offline = self._arguments.find_links, self._arguments.offline
        return Finder(IndexSettings.from_environment(links, offline=offline))


def _audit(path: Path, torches: _Torches, waive: Sequence[str]) -> Audit:
    try:
        contents = read_contents(path, torches.platform)
        criteria = Criteria(torches.for_wheel(contents), waive=waive)
        return audit_contents(path.name, contents, criteria)
    except TorchwheelError as error:
        return Audit.refused(path.name, error)
    except OSError as error:
        fix = "check that file, and the free space in the temporary folder"
        return Audit.refused(path.name, UncheckedError(str(error), fix=fix))


def _as_json(audit: Audit) -> dict[str, object]:
    gpus = [
        {"arch": str(row.arch), "native": row.native, "ptx": row.from_ptx, "total": row.total}
        | ({"only_with": row.only_with} if row.only_with else {})
        for row in audit.gpus
    ]
    return {
        "file": audit.file,
        "platform": audit.platform and audit.platform.name,
        "ok": audit.status is ExitStatus.OK,
        "torch": audit.verdicts,
        "findings": [render.as_json(replace(it, file=audit.file)) for it in audit.findings],
        "gpus": gpus,
        "not_checked": audit.not_checked,
        "not_applied": audit.not_applied,
        "declared": audit.declared,
        "requirement": audit.advice.requirement if audit.advice else None,
    }
