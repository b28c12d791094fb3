"""What this machine can build."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from torchwheel.cli.report.terminal import console
from torchwheel.toolchain.doctor import Need, Status, Survey
from torchwheel.wording import redact

_STYLES = {Status.OK: "green", Status.LIMITED: "yellow", Status.MISSING: "bold red"}
_NAME_WIDTH, _STATUS_WIDTH = 12, 9


def print_surveys(surveys: Sequence[Survey]) -> None:
    blocks = []
    for survey in surveys:
        verdict = ("can be built", "green") if survey.ok else ("cannot be built", "bold red")
        heading = Text.assemble((survey.cell.id, "bold"), ": ", verdict)
        lines = [line for need in survey.needs for line in _lines(need)]
        blocks.append(Text("\n  ").join([heading, *lines]))
    console().print(Text("\n\n").join(blocks))


def as_json(surveys: Sequence[Survey]) -> dict[str, object]:
    cells = [
        {
            "id": survey.cell.id,
            "target": survey.cell.target.name,
            "ok": survey.ok,
            "needs": list(map(_need_as_json, survey.needs)),
        }
        for survey in surveys
    ]
    return {"cells": cells}


def _need_as_json(need: Need) -> dict[str, object]:
    return {
        "name": need.name,
        "status": need.status,
        "source": need.source or None,
        "error": need.error and need.error.as_json(),
    }


def _lines(need: Need) -> Iterator[Text]:
    status = (f"{need.status:{_STATUS_WIDTH}}", _STYLES[need.status])
    summary = redact(need.error.problem) if need.error else need.source
    yield Text.assemble(f"{need.name:{_NAME_WIDTH}}", status, summary)
    if need.error:
        for line in need.error.describe().splitlines()[1:]:
            yield Text(" " * (_NAME_WIDTH + _STATUS_WIDTH) + line.removeprefix("  "))
