"""Build here, test there: `torchwheel test`, records that merge, and `require-checks`."""

import shutil

import pytest

from support.projects import Project
from support.releases import LOGIN, pypiserver
from support.stubs import script

TESTS = "import os, demo\nassert not os.environ.get('STUB_FAULT')\n"
KEYS = """\
destination = "index"
sdist = false
test-command = "python {project}/tests.py"
require-checks = ["tests", "gpu"]
"""


@pytest.fixture
def builder(cuda_project):
    cuda_project.configure(KEYS, "cu130", 'archs = ["8.0"]').waive("no-device-code")
    cuda_project.write({"tests.py": TESTS, ".gitignore": "dist\n"}).commit().run("build")
    return cuda_project


@pytest.fixture
def runner(builder, tmp_path):
    """Makes a clone that has the builder's wheels, and no compiler."""

    def clone(name, **env):
        broken = str(script(tmp_path / "broken", "exit 9"))
        own = {
            "CC": broken,
            "CXX": broken,
            "CUDA_HOME": "",
            "TORCHWHEEL_CACHE_DIR": f"{tmp_path}/c",
        }
        builder.git("clone", "--quiet", ".", tmp_path / name)
        project = Project(tmp_path / name, builder.env | own | env)
        shutil.copytree(builder.root / "dist", project.root / "dist")
        return bring_records(builder, project)

    return clone


def bring_records(source, to):
    records = ".torchwheel/records"
    shutil.copytree(source.root / records, to.root / records, dirs_exist_ok=True)
    return to


def test_a_release_waits_for_a_gpu_that_the_wheel_has_code_for(builder, runner, tmp_path):
    waiting = builder.run("release", status=3).stdout
    assert "on a machine with a GPU" in waiting
    assert "torchwheel test cu130-torch2.13.0-cp3" in waiting

    other = runner("other", STUB_GPU="90")
    assert "`archs` has no code for this GPU, 9.0" in other.run("test").stdout
    bring_records(other, builder).run("release", status=3)
    builder.run("index", tmp_path / "site", status=3)

    (covered := runner("covered", STUB_GPU="86")).run("test")
    assert not list(covered.root.glob(".torchwheel/work/*/build-env"))
    (file,) = bring_records(covered, builder).run("release", "--json").json["files"]
    passed = [it for it in file["checks"] if (it["id"], it["outcome"]) == ("gpu", "passed")]
    assert [check["gpu"] for check in passed] == ["8.6"]
    assert not [gap for gap in file["not_checked"] if "GPU" in gap]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.lengthy
def test_a_pass_elsewhere_does_not_erase_a_failure(builder, runner, tmp_path, order):
    sound, faulty = runner("sound", STUB_GPU="80"), runner("faulty", STUB_GPU="86")
    sound.run("test")
    bring_records(sound, builder).run("release")
    faulty.run("test", status=1, STUB_FAULT=1)
    for machine in [sound, faulty][::order]:
        bring_records(machine, builder)

    with pypiserver(tmp_path / "server") as server:
        refusal = builder.run("publish", "--publish-url", server.url, status=1, **LOGIN).stdout
        assert "failed-check" in refusal
        assert server.holds() == []
    assert "GPU 8.6" in builder.run("release", status=1).stdout
    builder.run("build", status=1)

    faulty.run("test")
    bring_records(faulty, builder).run("release")


def test_it_tests_only_the_bytes_and_the_commit_that_the_record_names(builder, runner):
    clone = runner("clone")
    assert "is stale" in clone.write({"tests.py": ""}).run("test", status=1).stdout

    clone.write({"tests.py": TESTS, f"dist/{clone.dist()[0]}": "other"})
    assert "not the file that its build record describes" in clone.run("test", status=1).stdout

    shutil.rmtree(clone.root / "dist")
    assert "copy dist/" in clone.run("test", status=2).text


def test_what_was_found_of_other_bytes_does_not_count(builder, runner):
    (covered := runner("covered", STUB_GPU="80")).run("test")
    bring_records(covered, builder).run("release")

    builder.write({"src/demo/more.py": ""}).commit().run("release", status=3)
