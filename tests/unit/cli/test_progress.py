"""What a log that is no terminal is told."""

import rich.progress

from support.processes import wait_until
from torchwheel.cli.report import progress


def test_a_silent_stage_says_what_it_waits_for(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.05)
    lines = []

    with progress.show_progress(verbose=False) as shown:
        shown.stage("cpu", "smoke")
        shown.output("cpu", "waiting for rank 1")
        wait_until(lambda: lines.extend(capsys.readouterr().err.splitlines()) or len(lines) > 2)

    assert (
        lines[-1] == "[cpu]   still at smoke, after 0 min; the last output was: waiting for rank 1"
    )


def test_a_terminal_keeps_the_count_of_files_in_view():
    display = rich.progress.Progress()
    shown = progress._Live(display)

    shown.stage("cpu", "compile")
    shown.output("cpu", "[12/100] Building CXX object a.o")
    shown.output("cpu", "a.cpp:1: warning: unused")

    assert display.tasks[0].fields["doing"] == "[12 of 100] compile: a.cpp:1: warning: unused"
