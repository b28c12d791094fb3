"""GitHub Actions' workflow commands: annotations, and groups in the log.

The escapes and the grammar are those of ActionCommand.cs in actions/runner, which reads commands
from both of a step's streams.
"""

import io
import os
import re
import stat
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from torchwheel.cli.report.places import with_line
from torchwheel.findings import Finding, Severity
from torchwheel.wording import redact

_IN_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_DATA | str.maketrans({":": "%3A", ",": "%2C"})
_LEVELS = {Severity.ERROR: "error", Severity.WAIVED: "notice"}
# The runner ends a line at a bare CR too, and skips any space before a command.
_COMMAND = re.compile(r"(?:^|(?<=[\r\n]))([^\S\r\n]*)(?=::.*::)")


def harmless(text: str) -> str:
    """`stop-commands` cannot do this: the runner reads the two streams in no fixed order."""
    return _COMMAND.sub(r"\1\\", text).replace("##[", "##\\[")


class _Guarded(io.TextIOWrapper):
    """A stream on which only `send` gives commands."""

    _lock = threading.RLock()

    def write(self, text: str) -> int:
        self.send(harmless(text))
        return len(text)

    def send(self, text: str) -> None:
        with self._lock:
            super().write(text)
            self.flush()


def guarded(stream: TextIO) -> TextIO:
    """What is redirected to a file, such as a patch, stays as it is."""
    try:
        number = stream.fileno()
    except OSError:
        return stream
    if stat.S_ISREG(os.fstat(number).st_mode):
        return stream
    stream.flush()
    raw = io.BufferedWriter(io.FileIO(number, "w", closefd=False))
    return _Guarded(raw, encoding=stream.encoding, errors=stream.errors)


def annotate(findings: Iterable[Finding], stream: TextIO) -> None:
    """Those that are about a file of the checkout."""
    commands = dict.fromkeys(filter(None, (_annotation(with_line(it)) for it in findings)))
    _send("".join(commands), stream)


def group(title: str, lines: Iterable[str], stream: TextIO) -> None:
    """In one write, so that nothing else gets in between."""
    body = harmless("".join(f"{line}\n" for line in lines))
    _send(f"::group::{title.translate(_IN_DATA)}\n{body}::endgroup::\n", stream)


def _annotation(finding: Finding) -> str | None:
    if not finding.file or not finding.line:
        return None
    workspace = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    path = Path(finding.file).resolve()
    if not path.is_relative_to(workspace):
        return None
    file, title = path.relative_to(workspace).as_posix(), f"torchwheel: {finding.rule}"
    given = {"file": file, "line": str(finding.line), "title": title}
    properties = ",".join(f"{name}={it.translate(_IN_PROPERTY)}" for name, it in given.items())
    text = redact(f"{finding.text}\nfix: {finding.fix}" if finding.fix else finding.text)
    return (
        f"::{_LEVELS.get(finding.severity, 'warning')} {properties}::{text.translate(_IN_DATA)}\n"
    )


def _send(text: str, stream: TextIO) -> None:
    if isinstance(stream, _Guarded):
        stream.send(text)
    else:
        stream.write(text)
        stream.flush()
