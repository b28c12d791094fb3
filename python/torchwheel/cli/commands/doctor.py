"""`torchwheel doctor`."""

import functools
from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.cli.commands import options
from torchwheel.cli.report import failures
from torchwheel.cli.report.lines import print_lines
from torchwheel.errors import ExitStatus, TorchwheelError
from torchwheel.findings.render import Line
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install import Uv
from torchwheel.plan import Cell, load_plan
from torchwheel.system import Runner
from torchwheel.system.process import side_by_side
from torchwheel.toolchain.doctor import OPTIONAL, Answers, needs_of

_STYLES = {"ok": "green", "limited": "yellow", "missing": "bold red"}


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    options.add_sources(parser)
    options.add_json(parser)


def run(arguments: Namespace) -> ExitStatus:
    plan = load_plan(Path.cwd())
    cells = plan.select(arguments.cells)
    settings = IndexSettings.from_environment(arguments.find_links, offline=arguments.offline)
    uv = Uv(Runner(), settings)
    jobs = [functools.partial(needs_of, cell, plan.config.root, uv) for cell in cells]
    answers = side_by_side(jobs, None, uv.runner.cancelled)
    entries = list(map(_as_json, cells, answers))
    if arguments.json:
        arguments.output.document["cells"] = entries
    else:
        blocks = map(_as_lines, cells, answers)
        print_lines([line for block in blocks for line in (Line(0), *block)][1:])
    return ExitStatus.OK if all(map(_can_be_built, answers)) else ExitStatus.FAILED


def _status(name: str, answer: str | TorchwheelError) -> str:
    if isinstance(answer, str):
        return "ok"
    return "limited" if name in OPTIONAL else "missing"


def _can_be_built(answers: Answers) -> bool:
    return all(_status(name, answer) != "missing" for name, answer in answers.items())


def _as_json(cell: Cell, answers: Answers) -> dict[str, object]:
    needs = []
    for name, answer in answers.items():
        source, error = (answer, None) if isinstance(answer, str) else (None, answer.as_json())
        needs.append(
            {"name": name, "status": _status(name, answer), "source": source, "error": error}
        )
    return {"id": cell.id, "target": cell.target.name, "ok": _can_be_built(answers), "needs": needs}


def _as_lines(cell: Cell, answers: Answers) -> list[Line]:
    verdict, style = ("can", "ok") if _can_be_built(answers) else ("cannot", "missing")
    lines = [Line(0, f"{cell.id}: {verdict} be built", style=_STYLES[style])]
    for name, answer in answers.items():
        status = _status(name, answer)
        text = answer if isinstance(answer, str) else answer.problem
        lines.append(Line(1, f"{name:11} {status:8}", text, _STYLES[status], is_prose=True))
        if not isinstance(answer, str):
            lines += [*failures.lines_of(answer, 1)][1:]
    return lines
