"""What a piece of work tells its log file, and whoever is watching."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from torchwheel.wording import redact


class Progress:
    """Shows the work, each piece under its label. Called from several threads."""

    def stage(self, label: str, name: str) -> None: ...
    def output(self, label: str, line: str) -> None: ...
    def say(self, label: str, text: str) -> None: ...
    def logged(self, label: str, text: str) -> None: ...
    def finish(self, label: str) -> None: ...


@dataclass(frozen=True)
class Log:
    """By default it keeps and shows nothing."""

    path: Path | None = None
    label: str = ""
    progress: Progress = field(default_factory=Progress)
    prefix: str = ""
    notes: list[str] = field(default_factory=list)

    def write(self, text: str) -> None:
        if self.path:
            text = f"{self.prefix}{redact(text)}"
            self.progress.logged(self.label, text)
            with self.path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(f"{text}\n")

    def output(self, line: str) -> None:
        self.write(line)
        self.progress.output(self.label, line)

    def say(self, text: str) -> None:
        """Tell the user now."""
        self.write(text)
        self.progress.say(self.label, text)

    def note(self, text: str) -> None:
        """Tell the user in the summary."""
        self.write(f"note: {text}")
        self.notes.append(text)

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.progress.stage(self.label, name)
        self.write(f"=== {name}")
        started = time.monotonic()
        yield
        self.write(f"=== {name}: {time.monotonic() - started:.1f} s\n")
