"""`torchwheel init`."""

import os
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from torchwheel.cli.commands import options
from torchwheel.cli.report.lines import print_lines
from torchwheel.errors import ExitStatus
from torchwheel.findings import Finding, Severity
from torchwheel.findings.render import Line
from torchwheel.init.configuration import first_configuration
from torchwheel.init.evidence import Caution, one_line
from torchwheel.init.files import NewFile, helper_files, noxfile
from torchwheel.init.starter import starter_files
from torchwheel.init.targets import propose_targets
from torchwheel.init.workflow import Parts, workflow_file
from torchwheel.plan import load_plan
from torchwheel.plan.config.reader import FILE_NAME, find_config
from torchwheel.plan.config.schema import provide_schema


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--helpers", action="store_true", help="also copy in the CMake helper and the loader"
    )
    parser.add_argument("--github", action="store_true", help="also write a GitHub workflow")
    parser.add_argument("--name", help="in an empty folder: the new project's, if not the folder's")
    options.add_json(parser)


def run(arguments: Namespace) -> ExitStatus:
    root = Path.cwd()
    # All is read before anything is written, so a project that is refused stays as it was.
    files, kept, parts = [noxfile(root)], None, Parts(pypi=True)
    cautions: list[Caution] = []
    if starter := starter_files(root, arguments.name):
        files = starter
    elif find_config(root):  # valid or not: a new file would shadow a pyproject's
        plan = load_plan(root)
        project, kept, parts = plan.cells[0].project, plan.config.file, Parts.of(plan.cells)
    else:
        proposals = propose_targets(root)
        text, cautions = first_configuration(proposals)
        project = proposals[0].project
        files.insert(0, NewFile(root / FILE_NAME, text.encode()))
    if arguments.helpers and not starter:  # a new project has them
        files += helper_files(project)
    if arguments.github:
        files.append(workflow_file(root, parts))

    done: list[dict[str, str]] = []
    warnings = [
        {"place": str(it.place), "problem": one_line(it.problem), "fix": one_line(it.fix)}
        for it in cautions
    ]
    arguments.output.document |= {"ok": True, "files": done, "warnings": warnings}
    for action, path, advice in _write(files, kept):
        done.append({"file": os.path.relpath(path), "action": action, "advice": advice.rstrip()})
        if not arguments.json:
            _tell(action, path, advice)
    arguments.output.annotate(map(_as_finding, cautions))
    for caution in [] if arguments.json else cautions:
        warning, *fix = caution.describe().split("\n")
        print_lines([Line(0), Line(0, text=warning, is_prose=True)])
        print(*fix, sep="\n")
    plan = load_plan(root)
    provide_schema(plan.config.file)
    sessions = [*dict.fromkeys(f"build-{cell.target.name}" for cell in plan.cells)]
    arguments.output.document["sessions"] = sessions
    if not arguments.json:
        print(f"\nRead {plan.config.file.name}, then run: nox -s {' '.join(sessions)}")
    return ExitStatus.OK


def _write(files: list[NewFile], kept: Path | None) -> Iterator[tuple[str, Path, str]]:
    """What became of each file, and the advice on it."""
    if kept:
        yield "kept", kept, ""
    for file in files:
        if file.create():
            yield "wrote", file.path, file.if_written
        else:
            yield "kept", file.path, "" if file.is_in_place else file.if_different


def _as_finding(caution: Caution) -> Finding:
    place, problem, fix = caution.place, one_line(caution.problem), one_line(caution.fix)
    message = f"{place.file} {problem}"
    return Finding("init", place.file, message, fix, Severity.WARNING, line=place.line)


def _tell(verb: str, path: Path, advice: str) -> None:
    print(f"{verb:5} {os.path.relpath(path)}")
    if advice:
        print(textwrap.indent(advice.rstrip(), " " * 8))
