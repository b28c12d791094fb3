"""A run as it goes, on standard error: live on a terminal, plain lines elsewhere."""

import contextlib
import re
from collections.abc import Iterator

import rich.progress
from rich.console import Console
from rich.table import Column

from torchwheel.build.job import Progress
from torchwheel.cli.report.terminal import console
from torchwheel.plan.cells import Cell

_NINJA_STEP = re.compile(r"\[\d+/\d+\] \S+( \S+){0,3}")


@contextlib.contextmanager
def show_progress(*, verbose: bool) -> Iterator[Progress]:
    stderr = console(stderr=True)
    if verbose or not stderr.is_interactive:
        yield _Lines(stderr, verbose=verbose)
        return
    cut = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    columns = (
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", "bold", markup=False),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TextColumn("{task.fields[doing]}", markup=False, table_column=cut),
    )
    with rich.progress.Progress(*columns, console=stderr, transient=True, expand=True) as display:
        yield _Live(display)


class _Lines:
    def __init__(self, output: Console, *, verbose: bool) -> None:
        self._console, self._verbose = output, verbose
        self._stages: dict[str, str] = {}

    def stage(self, cell: Cell, name: str) -> None:
        if self._stages.get(cell.id) != name:
            self._stages[cell.id] = name
            self.say(cell, name)

    def output(self, cell: Cell, line: str) -> None:
        if self._verbose:
            self.say(cell, f"  {line}")
        elif step := _NINJA_STEP.match(line):
            self.say(cell, f"  {step[0]}")

    def say(self, cell: Cell, text: str) -> None:
        self._console.print(f"[{cell.id}] {text}")

    def finish(self, cell: Cell) -> None:
        self._stages.pop(cell.id, None)


class _Live:
    def __init__(self, display: rich.progress.Progress) -> None:
        self._display = display
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._stages: dict[str, str] = {}

    def stage(self, cell: Cell, name: str) -> None:
        if cell.id not in self._tasks:
            self._tasks[cell.id] = self._display.add_task(cell.id, total=None, doing="")
        self._stages[cell.id] = name
        self._display.update(self._tasks[cell.id], doing=name)

    def output(self, cell: Cell, line: str) -> None:
        if cell.id in self._tasks and line.strip():
            doing = f"{self._stages[cell.id]}: {''.join(filter(str.isprintable, line.strip()))}"
            self._display.update(self._tasks[cell.id], doing=doing)

    def say(self, cell: Cell, text: str) -> None:
        self._display.console.print(f"[{cell.id}] {text}")

    def finish(self, cell: Cell) -> None:
        if cell.id in self._tasks:
            self._display.remove_task(self._tasks.pop(cell.id))
