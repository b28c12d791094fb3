"""A run as it goes, on standard error: live on a terminal, plain lines elsewhere."""

import contextlib
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import rich.progress
from rich.console import Console
from rich.table import Column

from torchwheel.cli.report.terminal import console
from torchwheel.system import Progress

_QUIET_SECONDS = 60
_COUNT = re.compile(r"\[(\d+/\d+| *\d+%)\] ")  # ninja's, and make's under CMake
_NINJA_STEP = re.compile(r"\[\d+/\d+\] \S+( \S+){0,3}")


@contextlib.contextmanager
def show_progress(*, verbose: bool) -> Iterator[Progress]:
    stderr = console(stderr=True)
    if verbose or not stderr.is_interactive:
        lines, ended = _Lines(stderr, verbose=verbose), threading.Event()
        threading.Thread(target=lines.remind_until, args=[ended], daemon=True).start()
        try:
            yield lines
        finally:
            ended.set()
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


@dataclass
class _Stage:
    name: str
    last_output: str = ""
    done: str = ""  # of all, as the build tool counts
    started: float = field(default_factory=time.monotonic)
    last_shown: float = field(default_factory=time.monotonic)


def _printable(line: str) -> str:
    return "".join(filter(str.isprintable, line.strip()))


class _Lines(Progress):
    def __init__(self, output: Console, *, verbose: bool) -> None:
        self._console, self._verbose = output, verbose
        self._stages: dict[str, _Stage] = {}

    def stage(self, label: str, name: str) -> None:
        if label not in self._stages or self._stages[label].name != name:
            self._stages[label] = _Stage(name)
            self.say(label, name)

    def output(self, label: str, line: str) -> None:
        if (stage := self._stages.get(label)) and line.strip():
            stage.last_output = line
        if self._verbose:
            self.say(label, f"  {line}")
        elif step := _NINJA_STEP.match(line):
            self.say(label, f"  {step[0]}")

    def say(self, label: str, text: str) -> None:
        if stage := self._stages.get(label):
            stage.last_shown = time.monotonic()
        self._console.print(f"[{label}] {text}")

    def finish(self, label: str) -> None:
        self._stages.pop(label, None)

    def remind_until(self, ended: threading.Event) -> None:
        """A log that falls silent cannot be told from a job that has died."""
        while not ended.wait(_QUIET_SECONDS / 60):
            for label, stage in list(self._stages.items()):
                if (now := time.monotonic()) - stage.last_shown >= _QUIET_SECONDS:
                    text = f"still at {stage.name}, after {(now - stage.started) / 60:.0f} min"
                    last = _printable(stage.last_output)[:200]
                    self.say(
                        label, f"  {text}; the last output was: {last}" if last else f"  {text}"
                    )


class _Live(_Lines):
    def __init__(self, display: rich.progress.Progress) -> None:
        super().__init__(display.console, verbose=False)
        self._display = display
        self._tasks: dict[str, rich.progress.TaskID] = {}

    def stage(self, label: str, name: str) -> None:
        if label not in self._tasks:
            self._tasks[label] = self._display.add_task(label, total=None, doing="")
        self._stages[label] = _Stage(name)
        self._display.update(self._tasks[label], doing=name)

    def output(self, label: str, line: str) -> None:
        if label in self._tasks and line.strip():
            stage, text = self._stages[label], _printable(line)
            if count := _COUNT.match(
                text
            ):  # it stays, since a warning can be the last line for long
                stage.done, text = count[0].replace("/", " of "), text[count.end() :]
            doing = f"{stage.done}{stage.name}: {text}"
            self._display.update(self._tasks[label], doing=doing)

    def finish(self, label: str) -> None:
        if label in self._tasks:
            self._display.remove_task(self._tasks.pop(label))
