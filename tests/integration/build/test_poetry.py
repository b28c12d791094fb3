"""Poetry's build.py, of the older kind and of the newer."""

import subprocess
import sys

import pytest

from support.advice import Fix, error_of, serve
from support.managed import LOADS
from support.projects import CONFIG, SOURCE, Project

PYPROJECT = """\
[build-system]
requires = ["poetry-core", "setuptools"]
build-backend = "poetry.core.masonry.api"

[tool.poetry]
name = "demo"
version = "1.0"
build = "build.py"
dependencies = { python = "^3.9", torch = "^2.7" }
"""
FOR_A_SETUP_PY = """\
import torch
from setuptools import Extension
home = torch.__path__[0]
def build(setup_kwargs):
    inputs = {"include_dirs": [home + "/include"], "extra_objects": [home + "/lib/libc10.so"]}
    setup_kwargs["ext_modules"] = [Extension("demo._C", ["demo.c"], **inputs)]
"""
ON_ITS_OWN = """\
import os, subprocess, torch
def build(home):
    inputs = ["demo.c", f"-I{home}/include", f"{home}/lib/libc10.so"]
    subprocess.run([os.environ["CC"], "-shared", "-fPIC", *inputs, "-odemo/_C.so"], check=True)
build(torch.__path__[0])
"""


@pytest.fixture
def poetry(tmp_path, stub_env, index):
    serve(index, "poetry-core")
    files = {"pyproject.toml": PYPROJECT, "demo/__init__.py": LOADS, "demo.c": SOURCE}
    config = {"torchwheel.toml": CONFIG.format(keys="", target="cpu")}
    return Project(tmp_path / "project", stub_env).write(files | config)


def test_a_script_that_waits_to_be_called_is(poetry):
    summary = poetry.write({"build.py": FOR_A_SETUP_PY}).run("build").stdout

    assert "generate-setup-file = true" in summary
    assert (poetry.root / "pyproject.toml").read_text() == PYPROJECT


@pytest.mark.lengthy
def test_a_library_that_git_ignores_ships_once_the_fix_is_followed(poetry):
    poetry.write({"build.py": ON_ITS_OWN, ".gitignore": "*.so"}).commit()

    line = Fix(error_of(poetry)["fix"]).snippets[0]

    summary = poetry.write({"pyproject.toml": PYPROJECT + line}).run("build").stdout
    assert "generate-setup-file" not in summary


def test_python_m_does_not_take_the_script_for_the_package_build(tmp_path):
    (tmp_path / "build.py").write_text("raise SystemExit('the script ran')")
    command = [sys.executable, "-m", "torchwheel", "build"]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert "has no torchwheel.toml" in done.stderr
