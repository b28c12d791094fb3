"""What only the checkout, or the other variant, shows to be wrong with a wheel."""

import re
import shutil

import pytest

from support.advice import Fix, append, set_keys
from support.projects import Project

pytestmark = pytest.mark.lengthy

FLAVOUR = '[targets.fast]\nvariant = "cpu"'


def notes(project, *arguments):
    builds = project.run("build", "--json", *arguments).json["builds"]
    return [note for build in builds for note in build["notes"]]


def findings(project, index, status=0):
    asked = ("--check-url", f"{index.url}/simple")
    result = project.run("release", "--json", *asked, status=status)
    return {finding["rule"]: finding for finding in result.json["findings"]}


def test_a_kernel_for_first_use_is_missed_until_the_note_is_followed(built_by):
    project = built_by("setuptools").replace("setup.py", '"csrc/demo.c"', '"src/demo/demo.c"')
    shutil.move(project.root / "csrc/demo.c", project.root / "src/demo")
    project.write({"src/demo/jit/top.cu": '#include "all.cuh"', "src/demo/jit/all.cuh": ""})
    project.replace("setup.py", "setup(packages", "setup(include_package_data=False, packages")
    append(project, "src/demo/__init__.py", 'SOURCES = ["jit/top.cu", "demo.c"]')

    (note,) = notes(project)
    assert note.startswith("the wheel lacks demo/jit/all.cuh, demo/jit/top.cu, which")

    assert not notes(project.replace("setup.py", "setup(", f"setup({Fix(note).snippets[0]}, "))
    assert "all.cuh" in project.member("jit/top.cu")


def test_a_version_from_a_shallow_clone_is_not_released(built_by, index, tmp_path):
    origin = set_keys(built_by("setuptools"), "sdist = false").write({".gitignore": "dist"})
    origin.replace("pyproject.toml", 'version = "1.0"', 'dynamic = ["version"]')
    origin.replace("pyproject.toml", '"setuptools"', '"setuptools", "setuptools-scm"')
    append(origin, "pyproject.toml", '[tool.setuptools_scm]\nlocal_scheme = "no-local-version"')
    origin.commit().git("tag", "v2.5.0")
    origin.git("commit", "--allow-empty", "--message=Later")
    origin.git("clone", "--depth=1", origin.root.as_uri(), tmp_path / "clone")
    clone = Project(tmp_path / "clone", origin.env)

    assert "this clone is shallow" in notes(clone)[0]
    fix = Fix(findings(clone, index, status=1)["shallow-version"]["fix"])

    assert "shallow-version" in clone.run("index", tmp_path / "site", status=1).text

    # It is refused as well where the history is whole, and the wheel was only brought.
    for folder in ("dist", ".torchwheel/records"):
        shutil.copytree(clone.root / folder, origin.root / folder)
    assert "shallow-version" in findings(origin, index, status=1)

    clone.git(*fix.snippets[0].split()[1:])
    shutil.rmtree(clone.root / "dist")
    clone.run(*fix.snippets[1].split()[1:])
    assert "shallow-version" not in findings(clone, index)
    assert clone.dist()[0].startswith("demo_cpu-2.5.1.dev1-")


@pytest.mark.parametrize("way", ["loader", "index"])
def test_variants_that_overwrite_each_other(project, index, way):
    append(set_keys(project, "sdist = false"), "torchwheel.toml", FLAVOUR)
    assert not notes(project, "cpu")

    (note,) = notes(project, "fast")
    assert note.startswith("demo-cpu and demo-fast overwrite each other's files")
    assert findings(project, index)["variants-overlap"]["severity"] == "warning"

    if way == "loader":
        project.run(*Fix(note).snippets[0].split()[1:])
        assert len(notes(project)) == 2  # the copy is not used yet
        loads = 'from ._loader import load_library\nload_library("_C")\n'
        project.write({"src/demo/__init__.py": loads})
    else:
        set_keys(project, re.search(r"set (destination = \S+),", note)[1])
        shutil.rmtree(project.root / "dist")
    assert not notes(project)
    assert "variants-overlap" not in findings(project, index)


def test_variants_with_packages_of_their_own_do_not(project):
    append(project, "torchwheel.toml", FLAVOUR)
    renames = 'def _describe():\n    Path("src/demo").rename("src/demo_" + os.getenv("TORCHWHEEL_FLAVOUR", "cpu"))\n'  # noqa: E501

    assert not notes(project.replace("backend.py", "def _describe():\n", renames))
