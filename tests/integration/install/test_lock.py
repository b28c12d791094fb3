"""Locks, and builds that repeat."""

import json
import tomllib

import pytest
from packaging.pylock import Pylock

from support.managed import managed_project
from support.projects import QUICK, Project
from support.stubs import make_wheel, stub_torch


def installed(project, venv, name):
    return project.work(f"{venv}-env/lib/*/site-packages/{name}-*.dist-info").stem.split("-")[1]


def test_a_locked_build_takes_what_was_locked_or_fails(cmake_project, index):
    project = cmake_project
    for version in ("1.0", "2.0"):
        make_wheel(index.default, "numbers", version)
    project.replace("pyproject.toml", "requires = [", 'requires = ["numbers", ')
    project.replace("pyproject.toml", "dependencies = [", 'dependencies = ["numbers<2", ')
    make_wheel(index.default, "added", "1.0")
    project.configure('add-dependencies = "added"')
    assert "run `torchwheel lock`" in project.refusal("--locked")

    project.run("lock")
    (path,) = project.root.glob("locks/pylock.cpu-torch2130-cp3*.toml")
    lock = Pylock.from_dict(tomllib.loads(path.read_text()))
    assert all(package.wheels[0].hashes["sha256"] for package in lock.packages)
    assert not [request for request in index.requests if request.endswith(".whl")]

    for version in ("1.5", "3.0"):
        make_wheel(index.default, "numbers", version)
    assert project.run("build", "--locked", "--json").json["builds"][0]["locked"]
    assert [installed(project, venv, "numbers") for venv in ("build", "smoke")] == ["2.0", "1.0"]

    project.replace("pyproject.toml", "requires = [", 'requires = ["wheel", ')
    assert "the lock is out of date" in project.refusal("--locked")


def test_a_file_that_differs_from_the_locked_one_is_refused(cmake_project, index):
    cmake_project.run("lock")
    stub_torch(index.variant("cpu"), requires=["other; python_version < '3'"])

    text = cmake_project.refusal("--locked", UV_CACHE_DIR=cmake_project.root.parent / "other-cache")

    assert "a file differs from the one it names" in text


def test_what_only_the_backend_knows_is_locked_too(project, index):
    make_wheel(index.default, "generator", "1.0")
    for version in ("1.0", "2.0"):
        make_wheel(index.default, "cudnn", version)
    stub_torch(index.variant("cpu"), requires=["cudnn==1.0"])
    hook = 'def get_requires_for_build_wheel(config_settings):\n    return ["generator"]\ndef build'
    project.configure('overrides = ["cudnn>=2"]').replace("backend.py", "def build", hook)

    project.run("lock")
    make_wheel(index.default, "generator", "2.0")
    project.run("build", "--locked")

    assert installed(project, "build", "generator") == "1.0"
    assert installed(project, "smoke", "cudnn") == "2.0"


def test_one_commit_gives_one_wheel_wherever_it_is_built(project, tmp_path):
    other = Project(tmp_path / "another folder", project.env)
    project.commit().git("clone", "--quiet", ".", str(other.root))

    first, second = (p.run("build", "--json").json["builds"][0] for p in (project, other))

    assert (first["sha256"], first["inputs"]) == (second["sha256"], second["inputs"])
    inside = project.member("torchwheel.json")
    assert json.loads(inside)["revision"] == project.git("rev-parse", "HEAD").strip()
    assert str(tmp_path) not in inside
    assert "127.0.0.1" not in inside


@pytest.mark.lengthy
def test_the_toolchain_and_the_libraries_are_held_to_their_hashes(tmp_path, stub_env):
    project = managed_project(tmp_path / "project", stub_env, QUICK, 'libraries = ["libnuma"]')
    project.run("lock")
    (path,) = project.root.glob("locks/*")
    pins = tomllib.loads(path.read_text())["tool"]["torchwheel"]["pins"]
    assert pins.keys() == {"compiler", "baseline", "libraries"}
    (numa,) = [spec for spec in pins["libraries"]["exact"] if spec.startswith("libnuma ")]
    project.run("build", "--locked")

    other = numa.partition("[")[0] + f"[sha256={'0' * 64}]"
    assert "libnuma" in project.replace(f"locks/{path.name}", numa, other).refusal("--locked")

    project.replace("torchwheel.toml", '"libnuma"', '"libnuma >=2"')
    assert "pins libraries for another configuration" in project.refusal("--locked")
