"""What one run of a command writes. With --json, stdout gets one document and nothing else."""

import contextlib
import json
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torchwheel.errors import TorchwheelError

if TYPE_CHECKING:
    from torchwheel.findings import Finding


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def json_text(document: object, indent: int | None = 2) -> str:
    """GitHub's runner takes `##[` for a command anywhere in a line. The escape means the same."""
    return json.dumps(document, indent=indent).replace("##[", "##\\u005b")


@dataclass
class Output:
    """A command adds to `document` as it goes, so an error is reported beside what was done."""

    as_json: bool
    document: dict[str, object] = field(default_factory=dict)

    def annotate(self, findings: Iterable["Finding"]) -> None:
        if on_github():
            from torchwheel.cli.report import github

            github.annotate(findings, sys.stdout)

    def fail(self, error: TorchwheelError) -> None:
        from torchwheel.cli.report import failures, github, places
        from torchwheel.findings import render

        findings = places.findings_in(error)
        with contextlib.suppress(OSError):  # the error comes last, where both go to one file
            sys.stdout.flush()
        if on_github():  # stdout may be going to $GITHUB_OUTPUT
            github.annotate(findings, sys.stderr)
        failures.print_error(error)
        if "ok" in self.document:
            self.document["ok"] = False
        if findings:
            self.document["findings"] = [*map(render.as_json, findings)]
        self.document["error"] = error.as_json()


@contextlib.contextmanager
def reporting(*, as_json: bool) -> Iterator[Output]:
    """Whatever is printed meanwhile cannot spoil the JSON, or be obeyed by GitHub's runner."""
    output = Output(as_json)
    with contextlib.ExitStack() as stack:
        if on_github():
            from torchwheel.cli.report.github import guarded

            stack.enter_context(contextlib.redirect_stdout(guarded(sys.stdout)))
            stack.enter_context(contextlib.redirect_stderr(guarded(sys.stderr)))
        if as_json:
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        yield output
    if as_json:
        sys.stdout.write(f"{json_text(output.document)}\n")
        sys.stdout.flush()
