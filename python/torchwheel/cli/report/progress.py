"""A run as it goes, on standard error: live on a terminal, plain lines elsewhere."""

import contextlib
import re
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import rich.progress
from rich.console import Console
from rich.table import Column

from torchwheel.cli.report import github
from torchwheel.cli.report.lines import folded, width_of
from torchwheel.cli.report.output import on_github
from torchwheel.cli.report.terminal import console
from torchwheel.system import Progress

_QUIET_SECONDS = 60
_STEP_SECONDS = 10  # between two of a build tool's steps in a pipe
_EVERY_STAGE_UP_TO = 2  # cells
_LONG_STAGES = ("compile", "merge", "waiting")  # with more cells, only these get a line
_COUNT = re.compile(r"\[(\d+/\d+| *\d+%)\] ")  # ninja's, and make's under CMake
_NINJA_STEP = re.compile(r"\[\d+/\d+\]( [A-Z][a-z]+ing( \S+){0,3})?")  # not a command line


@contextlib.contextmanager
def show_progress(*, verbose: bool, cells: int = 0) -> Iterator[Progress]:
    """Without `cells`, standard output is another program's, and is left alone."""
    stderr, is_brief = console(stderr=True), cells > _EVERY_STAGE_UP_TO and not verbose
    is_grouped = bool(cells) and on_github() and not verbose
    # FORCE_COLOR makes rich take a pipe for a terminal, but asks for no animation.
    if verbose or is_grouped or not (stderr.is_interactive and sys.stderr.isatty()):
        lines = (
            _Grouped(is_brief=is_brief)
            if is_grouped
            else _Lines(stderr, is_brief=is_brief, verbose=verbose)
        )
        ended = threading.Event()
        threading.Thread(target=lines.remind_until, args=[ended], daemon=True).start()
        try:
            yield lines
        finally:
            ended.set()
            lines.close()
        return
    is_unicode = stderr.encoding.startswith("utf")
    cut = Column(no_wrap=True, overflow="ellipsis" if is_unicode else "crop", ratio=1)
    columns = (
        rich.progress.SpinnerColumn("dots" if is_unicode else "line"),
        rich.progress.TextColumn("{task.description}", "bold", markup=False),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TextColumn("{task.fields[doing]}", markup=False, table_column=cut),
    )
    with rich.progress.Progress(*columns, console=stderr, transient=True, expand=True) as display:
        yield _Live(display, is_brief=is_brief)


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
    def __init__(self, output: Console, *, is_brief: bool, verbose: bool = False) -> None:
        self._console, self._is_brief, self._verbose = output, is_brief, verbose
        self._stages: dict[str, _Stage] = {}
        self._said: set[tuple[str, str]] = set()
        self._shown: set[str] = set()  # the labels that have had a line for a stage

    def stage(self, label: str, name: str) -> None:
        before = self._stages.get(label)
        if before and before.name == name:
            return
        self._stages[label] = stage = _Stage(name)
        if not self._is_brief or name.startswith(_LONG_STAGES):
            self._shown.add(label)
            self._print(label, name)
        elif before:
            stage.last_shown = before.last_shown

    def output(self, label: str, line: str) -> None:
        if (stage := self._stages.get(label)) and line.strip():
            stage.last_output = line
        if self._verbose:
            self._print(label, f"  {line}")
        elif stage and (step := _NINJA_STEP.match(line)):
            is_due = time.monotonic() - stage.last_shown >= _STEP_SECONDS
            if is_due and not self._is_brief:
                self._print(label, f"  {step[0]}")

    def say(self, label: str, text: str) -> None:
        """Once for a cell. Of many cells, the first speaks for all that would say the same."""
        said = ("" if self._is_brief else label, text)
        if said not in self._said:
            self._said.add(said)
            self._print(label, text)

    def finish(self, label: str) -> None:
        if self._stages.pop(label, None) and label not in self._shown:
            self._print(label, "finished")

    def close(self) -> None:
        """The run is over."""

    def _print(self, label: str, text: str) -> None:
        if stage := self._stages.get(label):
            stage.last_shown = time.monotonic()
        line, width = f"[{label}] {text}", None if self._verbose else width_of(sys.stderr)
        self._console.print("\n  ".join(folded(line, width - 2)) if width else line)

    def remind_until(self, ended: threading.Event) -> None:
        """A log that falls silent cannot be told from a job that has died."""
        while not ended.wait(_QUIET_SECONDS / 60):
            for label, stage in list(self._stages.items()):
                if (now := time.monotonic()) - stage.last_shown >= _QUIET_SECONDS:
                    text = f"still at {stage.name}, after {(now - stage.started) / 60:.0f} min"
                    last = _printable(stage.last_output)[:200]
                    self._print(
                        label, f"  {text}; the last output was: {last}" if last else f"  {text}"
                    )


class _Grouped(_Lines):
    """On GitHub. Cells run side by side, so each one's log is a group when the cell has ended.

    All is on one stream, since the runner keeps no order between two.
    """

    def __init__(self, *, is_brief: bool) -> None:
        super().__init__(console(), is_brief=is_brief)
        self._console.file = self._stream = sys.stdout  # a thread may outlive its redirection
        self._logs: dict[str, list[str]] = {}
        self._writing = threading.Lock()

    def logged(self, label: str, text: str) -> None:
        self._logs.setdefault(label, []).append(text)

    def finish(self, label: str) -> None:
        self._stages.pop(label, None)
        if lines := self._logs.pop(label, None):
            with self._writing:
                github.group(f"Log of {label}", lines, self._stream)

    def close(self) -> None:
        for label in list(self._logs):
            self.finish(label)

    def _print(self, label: str, text: str) -> None:
        with self._writing:
            super()._print(label, text)


class _Live(_Lines):
    def __init__(self, display: rich.progress.Progress, *, is_brief: bool = False) -> None:
        super().__init__(display.console, is_brief=is_brief)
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
