"""Published sdists that `init` and `build` must serve as they are."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest
import tomlkit

from support.projects import REPOSITORY, Project, execute
from support.published import digests, unpack, venv_with_torch

pytestmark = pytest.mark.real_torch

PROJECTS = tomllib.loads(Path(__file__).with_name("projects.toml").read_text())
BUILDS = [(release, target) for release, it in PROJECTS.items() for target in it["targets"]]


@pytest.mark.parametrize(("release", "target"), BUILDS, ids=map("-".join, BUILDS))
def test_an_operator_runs_in_a_new_venv(tmp_path, real_env, release, target):
    known = PROJECTS[release]
    # As for a user: where there is a qemu, a build that tunes to this machine is run in it.
    env = {name: value for name, value in real_env.items() if name != "TORCHWHEEL_EMULATOR"}
    project = Project(unpack(release, tmp_path, known["sha256"]), env)
    published = digests(project.root)

    project.run("init")
    config = tomllib.loads((project.root / "torchwheel.toml").read_text()) | known.get("add", {})
    if target != "cpu":
        config["targets"][target]["archs"] = ["8.0"]  # only to save time
    project.write({"torchwheel.toml": tomlkit.dumps(config)})
    (build,) = project.run("build", target, "--json").json["builds"]
    assert digests(project.root).items() >= published.items()
    its_python = project.work("build-env/bin/python").resolve()
    shutil.rmtree(project.root / ".torchwheel")  # the wheel must need nothing in it

    wheel = project.root / "dist" / build["file"]
    python = venv_with_torch(tmp_path / "venv", build, wheel, python=its_python)
    execute(python, "-I", "-c", "import torch\n" + known["operator"], cwd=tmp_path / "venv")


def test_the_manual_has_a_row_for_each():
    manual = (REPOSITORY / "docs/examples.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| (\S+ \d\S*) \|.*\| ((?:cpu|cu130)[^|]*) \| ([^|]*) \|$", manual)
    assert {release: (built, added != "nothing") for release, built, added in rows} == {
        release: (", ".join(it["targets"]), "add" in it) for release, it in PROJECTS.items()
    }
