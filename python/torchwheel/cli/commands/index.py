"""`torchwheel index`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from torchwheel.build.records import Record
from torchwheel.cli.commands import options
from torchwheel.cli.report.lines import print_lines
from torchwheel.cli.report.terminal import print_findings
from torchwheel.errors import ExitStatus, TorchwheelError, UsageError
from torchwheel.findings import Finding, render, status_of
from torchwheel.findings.render import Line
from torchwheel.plan import load_plan
from torchwheel.plan.config.reader import find_config
from torchwheel.release.required import checks_are_in
from torchwheel.release.rules import true_version
from torchwheel.release.sources import stale_wheels
from torchwheel.release.static_index import catalog
from torchwheel.release.static_index.front_page import INDEX_URL
from torchwheel.release.static_index.update import Update, update_index
from torchwheel.system.storage import Workspace
from torchwheel.wording import counted

_RECORDS = "run `torchwheel build`, or bring each wheel's record from the machine that built it"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="the index, new or existing")
    options.add_json(parser)


def run(arguments: Namespace) -> ExitStatus:
    folder, workspace = arguments.folder, Workspace(Path.cwd())
    _check_folder(folder, workspace)
    checked, held, refused, others = _sort_out(workspace)
    _refuse_stale(workspace, checked, folder)
    document = arguments.output.document
    if held:  # as with `publish`, since a parent must not go out without its extension
        document |= _as_json(None, others, folder, held)
        if not arguments.json:
            print_findings(held)
            print("Nothing was added.")
        return status_of(held)
    if checked or (folder / catalog.FILE_NAME).exists():
        update = update_index(folder, checked)
        document |= _as_json(update, others, folder, held)
        if not arguments.json:
            _print_update(update, {it.file for it in checked.values() if it.dirty}, others, folder)
    elif not refused:
        raise UsageError("dist/ holds no wheel", fix="run `torchwheel build` first")
    if refused:
        problem = "wheels without a matching build record were left out"
        fix = f"{_RECORDS}; if they do not belong in dist/, remove them"
        raise TorchwheelError(problem, evidence="\n".join(refused), fix=fix)
    return ExitStatus.OK


class _Sorted(NamedTuple):
    checked: dict[Path, Record]
    held: list[Finding]  # what keeps a wheel with a good record back
    refused: list[str]
    not_wheels: list[str]


def _sort_out(workspace: Workspace) -> _Sorted:
    found = _Sorted({}, [], [], [])
    for path in sorted(workspace.dist.glob("[!.]*")):
        record, name = Record.load(workspace.record(path.name)), f"dist/{path.name}"
        if path.suffix != ".whl":
            found.not_wheels.append(path.name)
        elif not record or not catalog.is_target(str(record.target)):
            found.refused.append(f"{name}: it has no readable record in .torchwheel/records/")
        elif not record.describes(path):
            found.refused.append(f"{name}: its bytes are not those that were checked")
        elif findings := [*checks_are_in([record.with_test_runs(workspace)]), *true_version(path)]:
            found.held.extend(findings)
        else:
            found.checked[path] = record
    return found


def _refuse_stale(workspace: Workspace, wheels: Mapping[Path, Record], folder: Path) -> None:
    """A job that only writes the index has no checkout, and so nothing to compare."""
    new = {
        path: record
        for path, record in wheels.items()
        if not (folder / catalog.place_of(record.target, record.file)).exists()
    }
    if all(it.variables is None for it in new.values()) or not find_config(workspace.root):
        return
    stale = stale_wheels(workspace, load_plan(workspace.root).cells, wheels, folder)
    if lines := [f"dist/{path.name}: {why}" for path, why in stale.items() if path in new]:
        fix = "run `torchwheel build`, or check out what they were built from"
        problem = "nothing was added, because these wheels are stale"
        raise TorchwheelError(problem, evidence="\n".join(lines), fix=fix)


def _check_folder(folder: Path, workspace: Workspace) -> None:
    fix = "name a folder for the index alone, such as ../wheels"
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder", fix=fix)
    if folder.resolve().is_relative_to(workspace.dist.resolve()):
        raise UsageError("dist/ is for a release's own files, not for an index", fix=fix)


def _as_json(
    update: Update | None, not_wheels: list[str], folder: Path, findings: list[Finding]
) -> dict[str, object]:
    done = update or Update([], [], [], [], 0)
    places = {
        "added": done.added,
        "unchanged": done.unchanged,
        "listed": done.found,
        "withdrawn": done.withdrawn,
    }
    return {
        "ok": status_of(findings) is ExitStatus.OK,
        "folder": str(folder),
        **{name: [*map(str, own)] for name, own in places.items()},
        "skipped": not_wheels,
        "total": update and update.total,
        "install": [*done.commands],
        "findings": [*map(render.as_json, findings)],
    }


def _print_update(update: Update, dirty: set[str], not_wheels: list[str], folder: Path) -> None:
    for place in update.added:
        remark = " (built from uncommitted changes)" if place.name in dirty else ""
        print(f"added     {place}{remark}")
    lines = [f"unchanged {place}" for place in update.unchanged]
    lines += [f"listed    {place} (it was in the folder already)" for place in update.found]
    lines += [f"withdrawn {place} (it is no longer in the folder)" for place in update.withdrawn]
    lines += [f"skipped   dist/{name} (not a wheel)" for name in not_wheels]
    print(*lines, "", sep="\n")
    count, page = counted(update.total, "wheel"), folder / "index.html"
    text = f"The index has {count}. The install commands are in {page}."
    print_lines([Line(0, text=text, is_prose=" " not in str(page))])
    if update.commands:
        print(f"For those in dist/, with the index's address in place of {INDEX_URL}:")
        print_lines(Line(1, text=command) for command in update.commands)
