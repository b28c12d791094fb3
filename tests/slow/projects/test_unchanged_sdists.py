"""Two published sdists, built unchanged with the configurations that the manual shows."""

import re

import pytest

from support.projects import Project
from support.published import digests, documented_configuration, unpack
from torchwheel.plan import load_plan

pytestmark = pytest.mark.real_torch


@pytest.fixture
def build(tmp_path, real_env):
    def run(release, target):
        project = Project(unpack(release, tmp_path), real_env)
        project.run("init")
        guessed = load_plan(project.root).select(["cpu"])[0]
        project.write({"torchwheel.toml": documented_configuration(release)})
        documented = load_plan(project.root).select(["cpu"])[0]
        assert (guessed.torch, guessed.target.env) == (documented.torch, documented.target.env)

        before = digests(project.root)
        (result,) = project.run("build", target, "--json").json["builds"]
        assert digests(project.root) == before
        assert "test-command" in result["checked"]
        assert "manylinux_2_28" in result["file"]
        assert "Requires-Dist: torch==2.13.0\n" in project.member("METADATA")
        return project, result

    return run


def test_torchfx_for_cpu_passes_its_own_tests(build):
    project, result = build("torchfx 0.8.0", "cpu")
    assert result["file"].startswith("torchfx_cpu-0.8.0-")
    assert re.search(r"^1333 passed\b", project.logs(), re.MULTILINE)


def test_torchfx_for_cu130_has_kernels_for_the_one_arch(build):
    project, result = build("torchfx 0.8.0", "cu130")
    assert result["file"].startswith("torchfx-0.8.0-")
    assert set(re.findall(r"-arch sm_(\d+)", project.member(".so"))) == {"80"}


def test_torch_scatter(build):
    _, result = build("torch-scatter 2.1.2", "cpu")
    assert result["file"].startswith("torch_scatter-2.1.2-")
    assert any(check.startswith("4 libraries") for check in result["checked"])
