"""The generated workflow, from `init --github` to actionlint."""

import subprocess

import pytest
import yaml

from support.conda import conda_programs
from support.projects import Project
from torchwheel.init.workflow import PLACE, Parts, workflow_text


@pytest.mark.parametrize("with_arm", [True, False])
@pytest.mark.parametrize("with_gpu", [True, False])
@pytest.mark.parametrize("to_pypi", [True, False])
def test_actionlint_and_shellcheck_find_nothing(to_pypi, with_gpu, with_arm):
    programs = conda_programs("actionlint>=1.7.12", "shellcheck")

    def lint(text):
        command = [programs / "actionlint", f"-shellcheck={programs / 'shellcheck'}", "-"]
        return subprocess.run(command, input=text, text=True, capture_output=True, check=False)

    text = workflow_text(
        "git+https://git.invalid/tw@abc",
        "my ops",
        "3.12",
        Parts(pypi=to_pypi, gpu=with_gpu, arm=with_arm),
    )
    text = text.replace("[self-hosted, gpu", "[self-hosted")  # actionlint knows no label of ours
    done = lint(text)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert "SC2086" in lint(text.replace('"$wheel" dist', "$wheel dist")).stdout


def test_init_writes_it_at_the_top_of_the_repository_and_keeps_an_edited_one(project, tmp_path):
    Project(tmp_path, project.env).git("init", "--quiet")

    said = project.run("init", "--github").stdout

    workflow = yaml.safe_load((tmp_path / PLACE).read_text())
    assert workflow["defaults"]["run"]["working-directory"] == project.root.name
    assert "trusted publisher" in said
    (tmp_path / PLACE).write_text("mine")
    assert "delete it and run this again" in project.run("init", "--github").stdout
    assert (tmp_path / PLACE).read_text() == "mine"
