"""`before-build` and `include`: files that git does not have."""

import pytest

GENERATE = """\
import pathlib, sys, torch
pathlib.Path(sys.argv[1]).write_text(f"built_with = {torch.__version__!r}")
"""


@pytest.fixture
def ignoring(cmake_project):
    """Its backend follows .gitignore too."""
    return cmake_project.write({".gitignore": "dist\n_generated*\n", "gen.py": GENERATE}).commit()


def test_before_build_runs_with_the_cells_torch_and_leaves_the_checkout_alone(ignoring):
    ignoring.configure('before-build = "python gen.py {project}/src/demo/_generated.py"')

    ignoring.run("build")

    assert ignoring.member("demo/_generated.py") == "built_with = '2.13.0+cpu'"
    assert not (ignoring.root / "src/demo/_generated.py").exists()


def test_a_failure_of_before_build_is_shown(project):
    text = project.configure("before-build = \"python -c 'import jinja2'\"").refusal()

    assert "before-build failed" in text
    assert "No module named 'jinja2'" in text


@pytest.mark.lengthy
def test_an_ignored_file_is_missed_aloud_until_it_is_included(ignoring):
    ignoring.write({"src/demo/_generated.py": "1"})
    assert "the wheel lacks src/demo/_generated.py" in ignoring.run("build").stdout

    assert "lacks" not in ignoring.configure('include = ["src/**/_gen*.py"]').run("build").stdout
    assert ignoring.member("demo/_generated.py") == "1"

    ignoring.write({"src/demo/_generated.py": "2"}).run("build")
    assert ignoring.member("demo/_generated.py") == "2"

    assert "no file matches" in ignoring.write({"src/demo/_generated.py": None}).refusal()
