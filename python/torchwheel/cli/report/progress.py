"""A run as it goes, on standard error: live on a terminal, plain lines elsewhere."""

import contextlib
import re
from collections.abc import Iterator

import rich.progress
from rich.console import Console
from rich.table import Column

from torchwheel.cli.report.terminal import console
from torchwheel.system import Progress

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


class _Lines(Progress):
    def __init__(self, output: Console, *, verbose: bool) -> None:
        self._console, self._verbose = output, verbose
        self._stages: dict[str, str] = {}

    def stage(self, label: str, name: str) -> None:
        if self._stages.get(label) != name:
            self._stages[label] = name
            self.say(label, name)

    def output(self, label: str, line: str) -> None:
        if self._verbose:
            self.say(label, f"  {line}")
        elif step := _NINJA_STEP.match(line):
            self.say(label, f"  {step[0]}")

    def say(self, label: str, text: str) -> None:
        self._console.print(f"[{label}] {text}")

    def finish(self, label: str) -> None:
        self._stages.pop(label, None)


class _Live(_Lines):
    def __init__(self, display: rich.progress.Progress) -> None:
        super().__init__(display.console, verbose=False)
        self._display = display
        self._tasks: dict[str, rich.progress.TaskID] = {}

    def stage(self, label: str, name: str) -> None:
        if label not in self._tasks:
            self._tasks[label] = self._display.add_task(label, total=None, doing="")
        self._stages[label] = name
        self._display.update(self._tasks[label], doing=name)

    def output(self, label: str, line: str) -> None:
        if label in self._tasks and line.strip():
            doing = f"{self._stages[label]}: {''.join(filter(str.isprintable, line.strip()))}"
            self._display.update(self._tasks[label], doing=doing)

    def finish(self, label: str) -> None:
        if label in self._tasks:
            self._display.remove_task(self._tasks.pop(label))
