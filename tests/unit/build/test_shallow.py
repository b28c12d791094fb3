"""Which versions count as made up by a shallow clone."""

import pytest

from support.projects import Project
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.shallow import _ASKS_GIT, is_invented
from torchwheel.plan import load_plan
from torchwheel.system import Log

CONFIG = 'torch = "2.13.0"\n[targets.cpu]\n'
DYNAMIC = '[project]\nname = "demo"\ndynamic = ["version"]\n'
SCM = {"pyproject.toml": DYNAMIC + "[tool.setuptools_scm]\n"}
DESCRIBES = 'run(["git", "describe", "--tags"])\n'


@pytest.fixture
def invented(tmp_path):
    def judge(files, version, *, depth=1, later_commits=2):
        origin = Project(tmp_path / "origin", {})
        origin.write({"torchwheel.toml": CONFIG, "pyproject.toml": DYNAMIC} | files).commit()
        origin.git("commit", "--allow-empty", "--message=Release")
        origin.git("tag", "v2.5.0")
        for _ in range(later_commits):
            origin.git("commit", "--allow-empty", "--message=Later")
        origin.git("clone", f"--depth={depth}", origin.root.as_uri(), root := tmp_path / "clone")
        (cell,) = load_plan(root).cells
        verdict = is_invented(cell, Snapshot.take(root, cell), version, log := Log())
        assert bool(log.notes) == verdict
        return verdict

    return judge


@pytest.mark.parametrize(
    ("files", "version"),
    [
        (SCM, "0.1.dev1+g1234567"),
        ({"pyproject.toml": SCM["pyproject.toml"] + 'fallback_version = "1.0"'}, "1.0"),
        ({"pyproject.toml": DYNAMIC + '[tool.hatch.version]\nsource = "vcs"'}, "0.1.dev1"),
        ({"setup.py": "setup(version=versioneer.get_version())"}, "0+untagged.1.g1234567"),
        ({"tools/get_version.py": DESCRIBES + 'version = "0.0.0"'}, "0.0.0"),
        ({"setup.py": f'try:\n    {DESCRIBES}except OSError:\n    version = "0.1.0"\n'}, "0.1.0"),
    ],
)
def test_a_version_from_git_with_no_tag_in_reach(invented, files, version):
    assert invented(files, version)


@pytest.mark.parametrize(
    ("version", "clone"),
    [("2.5.0", {"later_commits": 0}), ("2.5.1.dev2", {"depth": 3}), ("2.5.1.dev2", {"depth": 9})],
    ids=["at the tag", "deep enough", "whole"],
)
def test_a_clone_that_has_the_tag_is_sound(invented, version, clone):
    assert not invented(SCM, version, **clone)


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[project]\nname = "demo"\nversion = "3.1"\n[tool.setuptools_scm]'},
        {"setup.py": 'setup(version=f"{MAJOR}.{MINOR}")'},
        {"pyproject.toml": DYNAMIC + '[build-system]\nrequires = ["setuptools_scm>=8"]'},
        {"setup.py": DESCRIBES, "version.txt": "3.1\n"},
        {"setup.py": DESCRIBES, "demo/__init__.py": '__version__ = "3.1"\n'},
        {"setup.py": DESCRIBES + 'setup(\n    name="demo",\n    version="3.1",\n)'},
        SCM | {"torchwheel.toml": CONFIG + 'env = { SETUPTOOLS_SCM_PRETEND_VERSION = "3.1" }'},
    ],
)
def test_a_version_that_is_not_gits_is_sound(invented, files):
    assert not invented(files, "3.1")


@pytest.mark.parametrize(
    ("line", "does"),
    [
        ('run(["git", "describe", "--tags", "--always"])', True),
        ('os.popen("git describe")', True),
        ('os.popen("git rev-list --count HEAD")', True),
        ('run(["git", "describe", "--always"])', False),
        ('os.popen("git rev-parse HEAD")', False),
    ],
)
def test_asking_for_a_commit_makes_up_no_version(line, does):
    assert bool(_ASKS_GIT.search(line)) == does
