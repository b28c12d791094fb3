"""Logs that no diagnosis fits, as the real tools write them. Each goes on after its first error."""

import shutil
import subprocess
import sys

import pytest

from support.stubs import write_files
from torchwheel.findings.diagnosis import diagnose
from torchwheel.system import Completed

GENERATOR = "echo reading tables; echo tile 48 is no power of two; exit 3"
CHATTER = "; ".join(f"echo step {number} of the rest" for number in range(9))


@pytest.fixture
def shown(tmp_path):
    def evidence(files, *command):
        if not shutil.which(command[0]):
            pytest.skip(f"this machine has no {command[0]}")
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, cwd=write_files(tmp_path, files), check=False, **streams)
        error = diagnose("", Completed(done.returncode, done.stdout))
        assert error.cause.startswith("it exited with status"), done.stdout
        return error.evidence.splitlines()

    return evidence


def test_ninja_shows_what_the_failed_step_printed(shown):
    rules = "rule sh\n  command = sh $in\nbuild a: sh a.sh\nbuild b: sh b.sh\nbuild c: sh c.sh\n"
    files = {"a.sh": "echo 'error: is only a word here'", "b.sh": GENERATOR, "c.sh": CHATTER}

    first, *rest = shown(files | {"build.ninja": rules}, "ninja", "-j1", "-k0")

    assert first.startswith("FAILED: ")
    assert rest == ["reading tables", "tile 48 is no power of two"]


def test_a_script_under_ninja_shows_its_exception(shown):
    rules = f"rule py\n  command = {sys.executable} $in\nbuild a: py gen.py\n"

    lines = shown({"build.ninja": rules, "gen.py": "{}['sm90']"}, "ninja")

    assert lines[-1] == "KeyError: 'sm90'"
    assert 'gen.py", line 1' in lines[1]


def test_make_shows_what_the_failed_recipe_printed(shown):
    files = {
        "Makefile": f"all: a b\na:\n\t@$(MAKE) -C sub\nb:\n\t@{CHATTER}\n",
        "sub/Makefile": f"tables.h:\n\t@{GENERATOR}\n",
    }

    *printed, last = shown(files, "make", "-k")

    assert printed == ["reading tables", "tile 48 is no power of two"]
    assert "tables.h] Error 3" in last


def test_make_shows_the_file_that_it_cannot_make(shown):
    files = {
        "Makefile": f"all: b\n\t@$(MAKE) -C sub\nb:\n\t@{CHATTER}\n",
        "sub/Makefile": "a: x.cu",
    }

    assert "No rule to make target" in shown(files, "make")[0]


def test_a_traceback_shows_where_it_was_raised(shown):
    script = f"import atexit, os\natexit.register(os.system, {CHATTER!r})\n"
    script += "def check():\n    raise RuntimeError('needs nvcc 12')\ncheck()"

    place, source, exception = shown({"setup.py": script}, sys.executable, "setup.py")

    assert place.endswith('setup.py", line 4, in check')
    assert "raise" in source
    assert exception == "RuntimeError: needs nvcc 12"


def test_a_chain_of_exceptions_shows_both_ends(shown):
    script = "try:\n    {}['ARCH']\nexcept KeyError:\n    raise SystemError('set ARCH')"

    lines = shown({"setup.py": script}, sys.executable, "setup.py")

    assert (lines[2], lines[-1]) == ("KeyError: 'ARCH'", "SystemError: set ARCH")


@pytest.mark.parametrize("style", ["long", "short"])
def test_pytest_shows_the_first_failure_and_its_place(shown, style):
    tests = "def test_a():\n    print('ERROR: expected')\n"
    tests += "def test_b():\n    assert 2 * 2 == 5\ndef test_c():\n    assert None\n"
    command = [sys.executable, "-m", "pytest", "-s", f"--tb={style}", "-p", "no:hypothesispytest"]

    lines = shown({"test_it.py": tests, "pytest.ini": ""}, *command)

    assert lines[0].endswith("assert (2 * 2) == 5")
    assert lines[-1].startswith("test_it.py:4:")


def test_the_last_lines_are_for_a_log_with_no_error_in_it(shown):
    assert shown({}, "sh", "-c", f"{CHATTER}; exit 1")[-1] == "step 8 of the rest"


def test_what_a_script_has_survived_does_not_hide_what_ended_it(shown):
    script = "import os, traceback\nos.system('echo fatal: not a git repository >&2')\n"
    script += (
        "try:\n    1 / 0\nexcept Exception:\n    traceback.print_exc()\nraise OSError('no SDK')"
    )

    assert shown({"setup.py": script}, sys.executable, "setup.py")[-1] == "OSError: no SDK"
