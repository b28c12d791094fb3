"""Real projects, cross-compiled against the real aarch64 torch and run under the emulator."""

import platform
import shutil
import tomllib
from pathlib import Path

import pytest
import tomlkit

from support.classic import CLASSIC
from support.projects import Project, execute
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
