"""Sdists from the real backends, and this repository's own, built by plain pip."""

import shutil
import sys

import pytest
from uv import find_uv_bin

from integration.release.test_release import answer_after_pip, release, rules
from support.projects import INIT, REPOSITORY, SOURCE, Project, execute
from support.releases import pypiserver
from support.stubs import stub_torch
from torchwheel.system import storage

SETUP_PY = """\
import torch
from setuptools import Extension, setup

home = torch.__path__[0]
library = Extension(
    "demo._C", ["csrc/demo.c"], include_dirs=[f"{home}/include", "csrc"],
    library_dirs=[f"{home}/lib"], libraries=["c10"],
)
setup(
    name="demo", version="1.0+" + torch.__version__.replace("+", "."), packages=["demo"],
    ext_modules=[library], install_requires=["torch"], python_requires=">=3.9", author="A",
    url="https://example.invalid", keywords=["a"], license="MIT", description="Demo",
    entry_points={"console_scripts": ["demo = demo:library.answer"]},
    extras_require={"dev": ["pytest"]},
)
"""
SETUPTOOLS = {
    "setup.py": SETUP_PY,
    "csrc/demo.c": '#include "demo.h"\n',
    "csrc/demo.h": SOURCE,
    "demo/__init__.py": INIT.replace('.with_name("_C.so")', '.parent.glob("_C*.so").__next__()'),
}
HATCH_HOOK = """\
import subprocess, torch
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

class Hook(BuildHookInterface):
    def initialize(self, version, build_data):
        home, library = torch.__path__[0], "src/demo/_C.so"
        link = [f"-I{home}/include", f"-L{home}/lib", "-lc10", "-shared", "-fPIC"]
        subprocess.run(["cc", "src/demo/_C.c", "-o", library, *link], check=True)
        build_data.update(pure_python=False, infer_tag=True, artifacts=[library])
"""


@pytest.fixture
def default_torch(index):
    stub_torch(index.default, label=None)
    stub_torch(index.default, "2.14.1", label=None)  # which a loose requirement would take


def by_name(project, name):
    """Asked for by name, pip holds an sdist to the name and version of its file."""
    return name, f"--no-binary={name}", "--find-links", project.root / "dist"


def test_scikit_build_core_in_git_keeps_its_pyproject(
    cmake_project, index, default_torch, tmp_path
):
    project = cmake_project.write({".gitignore": "dist\n"})
    provider = 'metadata.version.provider = "scikit_build_core.metadata.setuptools_scm"'
    tables = f"[tool.scikit-build]\n{provider}\n[tool.setuptools_scm]\n[project]"
    project.replace("pyproject.toml", "[project]", tables)
    project.replace("pyproject.toml", 'version = "1.0"', 'dynamic = ["version"]')
    project.configure('destination = "index"').commit().git("tag", "v1.2")
    project.write({"NEWS": ""}).commit()

    release(project, index)

    assert "demo-1.3.dev1.tar.gz" in project.dist()
    arguments = ("--pre", *by_name(project, "demo"))
    assert answer_after_pip(project, tmp_path / "a", "demo", *arguments) == 2130


def test_an_sdist_without_its_sources_is_refused(cmake_project, default_torch, tmp_path):
    project, table = cmake_project, '[tool.scikit-build]\nsdist.exclude = ["csrc"]\n[project]'
    project.replace("pyproject.toml", "[project]", table)

    output = project.run("release", status=1).stdout

    assert "the sdist cannot build" in output
    assert "csrc/demo.c" in output
    assert "sdist.include" in output
    project.replace("pyproject.toml", '["csrc"]', "[]").run("release")
    assert (
        answer_after_pip(project, tmp_path / "venv", "demo", *by_name(project, "demo-cpu")) == 2130
    )


def test_a_project_without_its_own_helper_is_told_to_copy_it(cmake_project):
    project = cmake_project.replace(
        "CMakeLists.txt", "add_library", "include(TorchWheel)\nadd_library"
    )
    tool = shutil.copytree(
        REPOSITORY / "python/torchwheel", project.root.parent / "tool/torchwheel"
    )
    (tool / "helpers/TorchWheel.cmake").write_text("# The real one needs a real torch.\n")
    project.env["PYTHONPATH"] = str(tool.parent)

    assert "init --helpers" in project.run("release", status=1).stdout

    project.run("init", "--helpers")
    project.replace("CMakeLists.txt", "(TorchWheel)", "(cmake/TorchWheel.cmake)").run("release")


def test_a_setup_py_gets_the_name_and_loses_its_local_version(stub_env, default_torch, tmp_path):
    project = Project(tmp_path / "project", stub_env).write(SETUPTOOLS).configure()
    output = project.run("release", status=1).stdout
    assert "demo.h" in output
    assert "MANIFEST.in" in output

    project.write({"MANIFEST.in": "include csrc/*.h\n"})
    assert rules(project.run("release", "--json", status=1)) == ["local-version"]

    assert "demo_cpu-1.0.tar.gz" in project.dist()
    venv = tmp_path / "venv"
    assert answer_after_pip(project, venv, "demo", *by_name(project, "demo-cpu")) == 2130
    assert (venv / "bin/demo").exists()


def test_hatchling_still_finds_the_package_under_the_new_name(
    project, index, default_torch, tmp_path
):
    execute(
        sys.executable, "-m", "pip", "download", "--quiet", "--dest", index.default, "hatchling"
    )
    project.write({"hatch_build.py": HATCH_HOOK, "backend.py": None})
    project.replace("pyproject.toml", '"wheel"', '"hatchling"')
    project.replace("pyproject.toml", '"backend"\nbackend-path = ["."]', '"hatchling.build"')
    project.replace(
        "pyproject.toml", "[project]", "[tool.hatch.build.targets.wheel.hooks.custom]\n[project]"
    )

    project.run("release")

    assert (
        answer_after_pip(project, tmp_path / "venv", "demo", *by_name(project, "demo-cpu")) == 2130
    )


def test_the_same_commit_gives_the_same_sdist(stub_env, tmp_path):
    files = SETUPTOOLS | {"MANIFEST.in": "include csrc/*.h\n"}
    first = Project(tmp_path / "first", stub_env).write(files).configure('destination = "index"')
    first.commit().git("clone", "--quiet", ".", str(tmp_path / "second"))
    hashes = set()

    for each in (first, Project(tmp_path / "second", stub_env)):
        each.run("release")
        hashes.add(storage.sha256_of(each.root / "dist/demo-1.0.tar.gz"))

    assert len(hashes) == 1


@pytest.mark.real_torch
def test_plain_pip_builds_the_kernels_from_their_sdist(clone, tmp_path):
    config = (clone.root / "torchwheel.toml").read_text()
    clone.write({"torchwheel.toml": config.partition("[targets.cu130]")[0]}).commit()
    with pypiserver(tmp_path / "server") as server:
        result = clone.run("release", "--json", "--check-url", f"{server.url}simple")

    assert result.json["findings"] == []
    wheel, sdist = (clone.root / "dist" / name for name in clone.dist())
    execute(sys.executable, "-m", "twine", "check", "--strict", wheel, sdist)
    python = tmp_path / "venv/bin/python"
    execute(find_uv_bin(), "venv", "--no-project", "--python", sys.executable, tmp_path / "venv")
    (tmp_path / "constraints.txt").write_text("torch==2.13.0\n")
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    execute(*pip, "--constraint", tmp_path / "constraints.txt", sdist, env=clone.env)
    execute(python, "-I", REPOSITORY / "tests/smoke.py", cwd=tmp_path)


SCM = """\
[build-system]
requires = ["setuptools", "setuptools-scm", "torch"]
build-backend = "setuptools.build_meta"

[project]
name = "demo"
dynamic = ["version"]
dependencies = ["torch"]

[tool.setuptools_scm]
"""


@pytest.mark.parametrize(
    ("destination", "name", "version"),
    [("pypi", "demo_cpu", "1.2"), ("index", "demo", "1.3.dev1")],
)
def test_a_version_from_git(stub_env, index, default_torch, tmp_path, destination, name, version):
    setup = SETUP_PY.partition("setup(")[0] + 'setup(packages=["demo"], ext_modules=[library])\n'
    files = SETUPTOOLS | {"setup.py": setup, "pyproject.toml": SCM, ".gitignore": "dist\n"}
    project = Project(tmp_path / "project", stub_env).write(files)
    project.configure(f'destination = "{destination}"').commit().git("tag", "v1.2")
    if "dev" in version:
        project.write({"NEWS": ""}).commit()

    release(project, index)

    assert f"{name}-{version}.tar.gz" in project.dist()
    assert (
        answer_after_pip(project, tmp_path / "a", "demo", "--pre", *by_name(project, name)) == 2130
    )
