"""The ways in: nox's arguments, GitHub's matrix, and Pythons that cannot run a build."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support.projects import REPOSITORY
from support.stubs import stub_torch, write_files
from torchwheel.install.locate import find_python

NOXFILE = "from torchwheel.nox import register_sessions\nregister_sessions()\n"


@pytest.mark.lengthy
def test_arguments_reach_the_command_even_if_they_look_like_a_cell(project):
    stub_torch(project.root / "cpu")
    arguments = ["-s", "build-cpu", "--", "--find-links", "cpu", "--json"]

    result = project.write({"noxfile.py": NOXFILE}).run(*arguments, module="nox")

    assert "--find-links" in result.json["builds"][0]["install"]


def test_a_matrix_too_large_for_github_is_refused(project):
    releases = [f"2.13.{patch}" for patch in range(257)]
    project.configure('destination = "index"').replace("torchwheel.toml", '"2.13.0"', str(releases))

    assert "may have 256 jobs" in project.run("list", "--github", status=2).text
    assert len(project.run("list", "--github", "*2.13.1*").json["include"]) == 111


def test_an_old_python_is_told_so():
    if not Path(python := shutil.which(find_python("3.10")) or "absent").is_file():
        pytest.skip("there is no Python 3.10")

    command = [python, "-c", "import torchwheel.nox"]
    done = subprocess.run(command, cwd=REPOSITORY / "python", capture_output=True, check=False)

    assert done.stderr.startswith(b"error: torchwheel needs Python 3.11")


@pytest.mark.parametrize("command", ["build", "check", "bump"])
def test_help_needs_nothing_that_only_unix_has(project, tmp_path, command):
    windows = "import signal, sys\nsys.modules['fcntl'] = None\ndel signal.SIGUSR2, signal.SIGKILL"
    site = write_files(tmp_path / "site", {"sitecustomize.py": windows})

    assert "usage:" in project.run(command, "--help", PYTHONPATH=site).stdout
