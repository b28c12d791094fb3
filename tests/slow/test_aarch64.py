"""Real projects, cross-compiled against the real aarch64 torch and run under the emulator."""

import platform
import shutil
import tomllib
from pathlib import Path

import pytest
import tomlkit
from uv import find_uv_bin

from support.arm import arm_project
from support.classic import CLASSIC
from support.projects import REPOSITORY, Project, execute
from support.published import digests, unpack, venv_with_torch

pytestmark = [
    pytest.mark.real_torch,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86_64 crosses"),
]

# Those that the default index has for aarch64.
TORCH = {"cpu": "2.10.0", "cu130": "2.13.0"}
PUBLISHED = tomllib.loads((Path(__file__).parent / "adopted/projects.toml").read_text())


def build_for_arm(project, target):
    config = tomllib.loads((project.root / "torchwheel.toml").read_text())
    config["targets"][target] |= {"torch": TORCH[target], "platforms": ["aarch64"]}
    project.write({"torchwheel.toml": tomlkit.dumps(config)})
    (build,) = project.run("build", target, "--json", timeout=3600).json["builds"]
    assert build["file"].endswith("-manylinux_2_28_aarch64.whl")
    return build


def emulated(build):
    return {it["id"] for it in build["checks"] if it["outcome"] == "passed" and it.get("emulated")}


@pytest.mark.parametrize("target", TORCH)
def test_the_kernels_pass_their_value_tests(clone, target):
    build = build_for_arm(clone, target)

    assert emulated(build) >= {"import", "smoke", "glibc", "tests"}
    assert "on cpu (neon)" in clone.logs()
    devices = build["operators"]["torchwheel_kernels::rmsnorm"]
    assert ("cuda" in devices) == (target == "cu130")


@pytest.mark.parametrize("target", TORCH)
def test_find_package_torch(tmp_path, real_env, target):
    build = build_for_arm(Project(tmp_path / "classic", real_env).write(CLASSIC), target)

    assert emulated(build) >= {"import", "smoke", "glibc"}


@pytest.mark.parametrize(
    ("release", "target"), [("torchsort 0.1.10", "cpu"), ("torchsort 0.1.10", "cu130")]
)
def test_a_setuptools_project_from_pypi(tmp_path, real_env, release, target):
    known = PUBLISHED[release]
    project = Project(unpack(release, tmp_path, known["sha256"]), real_env)
    published = digests(project.root)
    project.run("init")
    if target != "cpu":  # only to save time
        config = tomllib.loads((project.root / "torchwheel.toml").read_text())
        config["targets"][target]["archs"] = ["9.0"]
        project.write({"torchwheel.toml": tomlkit.dumps(config)})

    build = build_for_arm(project, target)

    assert digests(project.root).items() >= published.items()
    its_python = project.work("build-env/bin/python").resolve()
    shutil.rmtree(project.root / ".torchwheel")  # the wheel must need nothing in it
    wheel = project.root / "dist" / build["file"]
    python = venv_with_torch(tmp_path / "venv", build, wheel, python=its_python)
    execute(python, "-I", "-c", "import torch\n" + known["operator"], cwd=tmp_path / "venv")


def test_an_aarch64_machine_adds_checks_that_are_not_emulated(tmp_path, stub_env, real_env, index):
    """The whole tool runs under the emulator here, and takes that for its machine."""
    project = arm_project(tmp_path / "project", stub_env, index).commit()
    project.run("build")
    emulated_python = next(project.root.glob(".torchwheel/work/*-aarch64/build-env/bin/python"))
    uv, venv = find_uv_bin(), tmp_path / "tool"
    execute(uv, "venv", "--python", emulated_python.resolve(), venv, env=real_env)
    execute(uv, "build", "--wheel", REPOSITORY, "--out-dir", tmp_path, env=real_env)
    execute(uv, "pip", "install", "--python", venv, *tmp_path.glob("*.whl"), env=real_env)
    there = [venv / "bin/python", "-m", "torchwheel"]

    tested = execute(*there, "test", cwd=project.root, env=project.env)

    assert "x86_64" not in tested
    builds = {it["cells"][0]: it for it in project.run("build", "--json").json["builds"]}
    (build,) = (it for cell, it in builds.items() if cell.endswith("aarch64"))
    imports = [it for it in build["checks"] if it["id"] == "import" and it["outcome"] == "passed"]
    assert {("machine" in it, "emulated" in it) for it in imports} == {(True, False), (False, True)}
    assert "import before torch" in build["checked"]
    assert "import before torch (emulated)" not in build["checked"]
    assert "glibc 2.28 (emulated)" in build["checked"]
