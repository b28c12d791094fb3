"""Many cells in one run, from the command and from nox."""

import json

import pytest
from uv import find_uv_bin

from support.stubs import stub_torch
from torchwheel.install.locate import find_python
from torchwheel.system.process import query
from torchwheel.variants import RUNNING_PYTHON

NOXFILE = "from torchwheel.nox import register_sessions\nregister_sessions()\n"


@pytest.fixture(scope="module")
def two_pythons():
    """The stub backend needs tomllib."""
    others = (v for v in ("3.11", "3.12", "3.13", "3.14") if v != RUNNING_PYTHON)
    installed = (v for v in others if query([find_uv_bin(), "python", "find", find_python(v)]))
    if not (other := next(installed, None)):
        pytest.skip("there is no second Python here")
    return sorted([RUNNING_PYTHON, other])


@pytest.fixture
def two_releases(project, index):
    stub_torch(index.variant("cpu"), release="2.14.1")
    project.configure('destination = "index"').write({"noxfile.py": NOXFILE})
    return project.replace("torchwheel.toml", '"2.13.0"', '["2.13.0", "2.14.1"]')


def test_an_index_gets_one_name_and_local_versions(two_releases):
    builds = two_releases.run("build", "--json").json["builds"]

    assert [build["version"] for build in builds] == ["1.0+cpu.torch2.13.0", "1.0+cpu.torch2.14.1"]
    assert two_releases.dist() == [build["file"] for build in builds]
    assert all(build["file"].startswith(f"demo-{build['version']}-") for build in builds)


def test_one_failure_does_not_stop_the_others(two_releases):
    two_releases.replace("torchwheel.toml", '["2.13.0"', '["2.9.1", "2.13.0"')

    builds = two_releases.run("build", "--json", status=1).json["builds"]

    assert [build["ok"] for build in builds] == [False, True, True]
    assert builds[0]["error"]["problem"] == "torch 2.9.1+cpu is on no index that is configured"
    assert len(two_releases.dist()) == 2


def test_cells_run_side_by_side(two_releases, tmp_path):
    meet = f"""
import os, pathlib, time
here = pathlib.Path({str(tmp_path)!r})
(here / (os.environ["TORCHWHEEL_TORCH_VERSION"] + ".here")).touch()
for _ in range(1200):
    time.sleep(0.05 * (len(list(here.glob("*.here"))) < 2))
assert len(list(here.glob("*.here"))) == 2
"""
    two_releases.write({"smoke.py": meet}).replace(
        "torchwheel.toml", "dest", 'smoke = "smoke.py"\ndest'
    )

    two_releases.run("build", "--jobs", "2")


@pytest.mark.lengthy
def test_nox_takes_cell_ids_and_fails_with_the_build(two_releases):
    cell = two_releases.run("list", "--json").json["cells"][1]["id"]
    sessions = json.loads(two_releases.run("-l", "--json", module="nox").stdout)
    assert "build-cpu" in [session["name"] for session in sessions]

    two_releases.run("-s", "build-cpu", "--", cell, module="nox")
    assert [name.split("-")[1] for name in two_releases.dist()] == ["1.0+cpu.torch2.14.1"]

    two_releases.write({"src/demo/_C.c": "nonsense"}).run("-s", "build-cpu", module="nox", status=1)


def test_nox_reports_a_bad_configuration(project):
    project.write({"noxfile.py": NOXFILE}).configure('smok = "x"')

    assert "did you mean 'smoke'?" in project.run("-l", module="nox", status=2).stderr


def test_a_py3_wheel_is_built_once_and_checked_on_each_python(project, two_pythons):
    project.configure(f"python = {two_pythons}")

    (build,) = project.run("build", "--json").json["builds"]

    assert len(build["cells"]) == 2
    assert project.logs().count("=== repair\n") == 1
    assert project.logs().count("=== smoke\n") == 2


def test_a_shared_wheel_must_pass_on_every_python(project, two_pythons):
    check = f"import sys\nassert sys.version.startswith({two_pythons[0]!r}), 'only the older'"
    project.configure(f"python = {two_pythons}").write({"src/demo/picky.py": check})

    assert "only the older" in project.refusal()


def test_a_wheel_for_one_python_is_built_for_each(cmake_project, two_pythons):
    cmake_project.configure(f"python = {two_pythons}").run("build")

    tags = [name.split("-")[2] for name in cmake_project.dist()]
    assert tags == [f"cp{version.replace('.', '')}" for version in two_pythons]
