"""What `init`, `list` and the workflow make of a second processor."""

import json
import tomllib

import pytest
import yaml

from torchwheel import cli
from torchwheel.init.workflow import PLACE

PYPROJECT = '[project]\nname = "demo"\nversion = "1"\n'
CI = ".github/workflows/build.yaml"
BOTH = 'torch = "2.13.0"\npython = "3.11"\nplatforms = ["x86_64", "aarch64"]\n'


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("pyproject.toml", '[tool.cibuildwheel.linux]\narchs = [\n"x86_64",\n"aarch64"]', 7),
        ("pyproject.toml", '[tool.cibuildwheel]\r\nbuild = "cp3*-manylinux_aarch64"', 5),
        ("pyproject.toml", '[tool.cibuildwheel]\nskip = "*aarch64"\narchs = "auto" # aarch64', 0),
        ("pyproject.toml", '[tool.cibuildwheel.macos]\narchs = ["arm64"]', 0),
        ("pyproject.toml", "dependencies = [\"a; platform_machine == 'aarch64'\"]", 0),
        (CI, "os: [ubuntu-24.04, ubuntu-24.04-arm]\nuses: pypa/cibuildwheel@v3", 1),
        (CI, "uses: pypa/cibuildwheel@v3\nCIBW_ARCHS_LINUX: auto aarch64", 2),
        (CI, "uses: pypa/cibuildwheel@v3\nCIBW_SKIP: '*aarch64'\n# aarch64", 0),
        (CI, "os: ubuntu-24.04-arm\nrun: pytest", 0),
    ],
)
def test_the_key_is_only_suggested_and_only_where_arm_is_shipped(guess, name, text, line):
    own = PYPROJECT * (name == "pyproject.toml") + text
    guessed = guess({"pyproject.toml": PYPROJECT, name: own})

    assert "platforms" not in guessed.keys
    assert (f"{name}:{line} builds for aarch64" in guessed.text) == bool(line)
    taken_up = tomllib.loads(guessed.text.replace("# platforms", "platforms"))
    assert taken_up.get("platforms") == (["x86_64", "aarch64"] if line else None)


@pytest.fixture
def run(plan_of, tmp_path, monkeypatch, capsys):
    def command(config, *arguments):
        plan_of(config)
        monkeypatch.chdir(tmp_path)
        assert cli.run(list(arguments)) == 0
        return capsys.readouterr().out

    return command


def test_each_job_has_a_runner_that_can_build_it_and_one_that_can_run_it(run):
    config = f'{BOTH}[targets.cpu]\n[targets.cu130]\ntoolchain = "host"\n[targets.cu129]'

    jobs = json.loads(run(config, "list", "--github"))["include"]

    x86, arm = "ubuntu-24.04", "ubuntu-24.04-arm"
    assert [(job["platform"], job["runner"], job["test_runner"]) for job in jobs] == [
        ("x86_64", x86, x86),
        ("aarch64", x86, arm),
        ("x86_64", x86, x86),
        ("aarch64", arm, arm),  # the machine's own compiler builds only for itself
        ("x86_64", x86, x86),
        ("aarch64", arm, arm),  # CUDA 12 is not cross-compiled
    ]
    assert len({job["id"] for job in jobs}) == 6  # caches and artifacts are named by it
    cells = json.loads(run(config, "list", "--json"))["cells"]
    assert [len(job.pop("sdist_cells", ())) for job in jobs] == [1, 0] * 3
    assert [cell | {"cells": [cell["id"]]} for cell in cells] == jobs


@pytest.mark.parametrize(
    ("config", "waits_for"),
    [
        ('torch = "2.13.0"\n', []),
        ('torch = "2.13.0"\nplatforms = "x86_64"\n', []),
        (BOTH, ["arm"]),
        (f'{BOTH}require-checks = ["gpu"]\n', ["arm", "gpu"]),
    ],
)
def test_the_release_waits_for_a_real_arm_runner(run, tmp_path, config, waits_for):
    run(f"{config}[targets.cu130]", "init", "--github")

    jobs = yaml.safe_load((tmp_path / PLACE).read_text())["jobs"]
    assert jobs["release"]["needs"] == ["cells", "build", "merge", *waits_for]
    assert jobs.keys() == {"cells", "build", "merge", "release", "publish", *waits_for}
