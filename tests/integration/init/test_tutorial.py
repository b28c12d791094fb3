"""docs/tutorial.md, typed into a shell.

Each `sh` block is a step, and a `text` block after it is what the step prints. There `...` stands
for anything, and sizes, times and the Python's version may differ.
"""

import os
import re
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

import pytest

from support.projects import REPOSITORY, Project
from torchwheel.indexes.settings import DEFAULT_TORCH_INDEX

PAGE = (REPOSITORY / "docs/tutorial.md").read_text(encoding="utf-8")
END_OF_STEP = "--- end of step ---"
VARIES = r"\b\d[\d.]* [kM]B\b|\b(\d+m)?\d[\d.]*s\b|(?<=cp3)\d+|(?<=\b3\.)\d+\b"


@dataclass
class Step:
    commands: str
    shown: str = ""


def steps_of(page):
    steps = []
    for language, text in re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", page):
        if language == "sh":
            steps.append(Step(text))
        elif language == "text":
            steps[-1].shown += text
    return steps


def stable(text):
    """Without what varies, and with no regard to where columns and lines break."""
    return " ".join(re.sub(VARIES, "N", text).split())


def follow(steps, folder, env):
    """All in one shell, so that `cd` and `source` last."""
    script = "".join(f"{step.commands}echo {quote(END_OF_STEP)}\n" for step in steps)
    env = env | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])}
    shell = ["bash", "-e", "-c", f"exec 2>&1\n{script}"]
    done = subprocess.run(shell, cwd=folder, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    for step, printed in zip(steps, done.stdout.split(END_OF_STEP)[:-1], strict=True):
        pieces = (re.escape(stable(piece)) for piece in step.shown.split("..."))
        assert re.search(".*".join(pieces), stable(printed)), f"{step.commands}\n{printed}"


def as_it_reads_here(page, env):
    """This machine's torch may come from a wheelhouse or a mirror."""
    index = env["TORCHWHEEL_TORCH_INDEX"]
    page = page.replace("path/to/torchwheel", quote(str(REPOSITORY)))
    page = re.sub(r"(?m)^(cpu-torch.* ok +)skip$", r"\1...", page)  # if that has the oldest torch
    option = f" --extra-index-url {DEFAULT_TORCH_INDEX.format(variant='cpu')}"
    assert option in page
    local = "" if index == "pypi" else f" --extra-index-url {index.format(variant='cpu')}"
    return page.replace(option, local)


def test_the_steps_before_the_build_print_what_is_shown(tmp_path, real_env):
    steps = [step for step in steps_of(PAGE) if step.commands.startswith("torchwheel ")]
    (folder := tmp_path / "my-ops").mkdir()
    follow(steps, folder, real_env)

    assert len(steps) == 2
    shown = re.search(r"(?s)```toml\n(.*?)```", PAGE)[1]
    assert tomllib.loads(shown) == tomllib.loads((folder / "torchwheel.toml").read_text())
    named = re.findall(r"`((?:csrc|src|cmake)/\S+)`", PAGE)
    assert named
    assert [name for name in named if not (folder / name).exists()] == []


def test_a_step_that_prints_something_else_is_noticed(tmp_path):
    follow([Step("echo one 3.1s two three\n", "one 12.0s ... three")], tmp_path, dict(os.environ))
    with pytest.raises(AssertionError):
        follow([Step("echo one two\n", "one three")], tmp_path, dict(os.environ))


@pytest.mark.real_torch
@pytest.mark.lengthy
def test_it_leads_from_an_empty_folder_to_a_call_of_the_operator(tmp_path, real_env):
    (home := tmp_path / "My Projects").mkdir()
    env = real_env | {"PIP_COMPILE": "false"}  # torch's bytecode would take a minute
    follow(steps_of(as_it_reads_here(PAGE, env)), home, env)

    project = Project(home / "my-ops", real_env)
    assert "Requires-Dist: torch>=2.10\n" in project.member("METADATA")
    assert not re.search(r"csrc/\S+ warning", project.logs())

    (fresh := Project(tmp_path / "my-ops", real_env)).root.mkdir()
    fresh.git("init", "--quiet")
    fresh.run("init")
    status = "status", "--porcelain", "--untracked-files=all"
    assert project.git(*status) == fresh.git(*status)  # git is shown nothing of the build
