"""A limit on Python that no `[project]` states."""

import pytest

from support.advice import error_of, project_of

pytestmark = pytest.mark.lengthy


def test_that_of_a_setup_py_is_told_before_the_compile(tmp_path, stub_env, index):
    project = project_of("setuptools", tmp_path, stub_env, index).write({"pyproject.toml": None})
    project.replace("setup.py", "setup(", "setup(name='demo', python_requires='>=3.25', ")

    assert 'python = ["3.25"]' in error_of(project)["fix"]
    assert "build_ext" not in project.logs()


def test_that_of_any_other_backend_is_told_by_its_wheel(project):
    project.replace("backend.py", r"2.1\n", r"2.1\nRequires-Python: >=3.25\n")

    assert 'python = ["3.25"]' in error_of(project)["fix"]
