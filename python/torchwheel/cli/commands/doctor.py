"""`torchwheel doctor`."""

import functools
import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.text import Text

from torchwheel.cli.commands import options
from torchwheel.cli.report.terminal import console
from torchwheel.errors import ExitStatus, TorchwheelError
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
        print(json.dumps({"cells": entries}, indent=2))
    else:
        console().print(Text("\n\n").join(map(_as_text, cells, answers)))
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


def _as_text(cell: Cell, answers: Answers) -> Text:
    verdict = ("can be built", "green") if _can_be_built(answers) else ("cannot be built", "red")
    lines = [Text.assemble((cell.id, "bold"), ": ", verdict)]
    for name, answer in answers.items():
        status = _status(name, answer)
        text = answer if isinstance(answer, str) else answer.describe().removeprefix("error: ")
        under_it = text.replace("\n  ", "\n" + " " * 23)
        lines.append(Text.assemble(f"  {name:11} ", (f"{status:9}", _STYLES[status]), under_it))
    return Text("\n").join(lines)
