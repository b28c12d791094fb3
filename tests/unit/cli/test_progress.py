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


def test_of_many_cells_each_gets_one_line_and_a_remark_is_made_once(capsys):
    with progress.show_progress(verbose=False, cells=3) as shown:
        for cell in "abc":
            shown.stage(cell, "look for torch")
            shown.say(cell, "torch comes from the wheelhouse")
            if cell != "c":
                shown.stage(cell, "compile with gcc")
                shown.output(cell, "[1/2] Building CXX object a.o")
            shown.stage(cell, "smoke")
            shown.finish(cell)

    assert capsys.readouterr().err.splitlines() == [
        "[a] torch comes from the wheelhouse",
        "[a] compile with gcc",
        "[b] compile with gcc",
        "[c] finished",
    ]


def test_on_github_the_logs_of_cells_side_by_side_do_not_mix(monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")

    with progress.show_progress(verbose=False, cells=2) as shown:
        for line in ("one", "::endgroup::"):
            shown.logged("a", line)
            shown.logged("b", f" {line}")
        shown.finish("b")

    assert capsys.readouterr().out.splitlines() == [
        *("::group::Log of b", " one", " \\::endgroup::", "::endgroup::"),
        *("::group::Log of a", "one", "\\::endgroup::", "::endgroup::"),
    ]
