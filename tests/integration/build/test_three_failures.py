"""The three failures that torchwheel exists to end."""

import subprocess
import zipfile

import pytest
from uv import find_uv_bin

from support.stubs import stub_torch


def uv(project, *arguments):
    command = [find_uv_bin(), *arguments]
    return subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True, check=False
    )


def plain_build(project, folder):
    done = uv(project, "build", "--wheel", "--out-dir", folder)
    assert done.returncode == 0, done.stderr
    return next(folder.glob("*.whl"))


def import_beside_torch(project, wheel):
    runtime = ["--with", "torch==2.13.0", "--with", wheel]
    return uv(project, "run", "--isolated", "--no-project", *runtime, "python", "-c", "import demo")


@pytest.fixture
def two_releases(index):
    for release in ("2.13.0", "2.14.1"):
        stub_torch(index.default, release, label=None)
        stub_torch(index.variant("cpu"), release)


def test_a_loose_pin_cannot_take_a_newer_torch(cmake_project, two_releases, tmp_path):
    project = cmake_project
    assert (
        "undefined symbol"
        in import_beside_torch(project, plain_build(project, tmp_path / "a")).stderr
    )

    project.run("build")

    assert "Requires-Dist: torch==2.13.0\n" in project.member("METADATA")
    assert ">=2.7.1" not in project.member("METADATA")
    assert import_beside_torch(project, project.root / "dist" / project.dist()[0]).returncode == 0


def test_a_cuda_torch_never_reaches_the_cpu_build(cmake_project, index):
    (index.variant("cpu") / "torch-2.13.0+cpu-py3-none-manylinux_2_28_x86_64.whl").unlink()
    stub_torch(index.variant("cpu"), variant="cu130", label=None)

    text = cmake_project.refusal()

    assert f"needs torch 2.13.0+cpu, but the index {index.url}/whl/cpu gave 2.13.0+cu130" in text
    assert "=== compile" not in cmake_project.logs()


def test_a_renamed_distribution_keeps_its_package(cmake_project, two_releases, tmp_path):
    project = cmake_project.replace("pyproject.toml", '"demo"', '"demo-cpu"')
    with zipfile.ZipFile(plain_build(project, tmp_path / "a")) as wheel:
        assert "demo/__init__.py" not in wheel.namelist()

    project.run("build")

    assert project.dist()[0].startswith("demo_cpu-1.0-")
    assert "import torch" in project.member("demo/__init__.py")
