"""Uploads of a made-up release to a real pypiserver."""

import shutil

import pytest

from support.projects import Project
from support.releases import LOGIN, PASSWORD, made_up, pass_release, pypiserver
from torchwheel.indexes.settings import IndexSettings
from torchwheel.release.remote import Index


@pytest.fixture
def release(tmp_path, stub_env):
    """In the order of their upload: a wheel, its sdist, and a parent. uv globs its arguments."""
    root = tmp_path / "[draft] *"
    dist = root / "dist"
    files = [made_up(dist), made_up(dist, tag=None), made_up(dist, "app", part="parent")]
    pass_release(root, files)
    return Project(root, stub_env | LOGIN), [file.name for file in files]


def test_an_upload_that_stops_half_way_resumes(release, tmp_path):
    project, (wheel, sdist, parent) = release
    with pypiserver(tmp_path / "server", protected="update,list") as server:
        publish = ("publish", "--publish-url", server.url)
        (server.packages / sdist).mkdir()  # so the server cannot store the second file

        stopped = project.run(*publish, status=1)
        assert f"{sdist} was not uploaded" in stopped.stderr
        assert server.holds() == [wheel]

        (server.packages / sdist).rmdir()
        resumed = project.run(*publish)
        assert f"already there  {wheel}" in resumed.stdout
        assert server.holds() == sorted([wheel, sdist, parent])
    assert PASSWORD not in stopped.text + resumed.text


def test_refusals_come_before_anything_is_sent(release, tmp_path, index):
    project, (wheel, _, parent) = release
    # What the server's fallback has is not the server's.
    shutil.copy(project.root / "dist" / wheel, index.default)
    with pypiserver(tmp_path / "server", fallback=f"{index.url}/simple") as server:
        publish = ("publish", "--publish-url", server.url)
        assert f"would upload   {wheel}" in project.run(*publish, "--dry-run").stdout

        wrong = project.run(*publish, status=1, UV_PUBLISH_PASSWORD="hunter2")
        assert "password" in wrong.stderr.lower()
        assert "hunter2" not in wrong.text

        # A mirror of PyPI, on the other hand, is believed wherever it points.
        mirror = Index(f"{server.url}simple", IndexSettings(), stands_for_pypi=True)
        assert [package.filename for package in mirror.files_of("demo")] == [wheel]

        no_index = project.run("publish", "--publish-url", f"{index.url}/upload/", status=3)
        assert "--check-url" in no_index.stderr

        made_up(server.packages, "app", members={"other.py": b""})
        assert "with other contents" in project.run(*publish, status=1).stdout
        assert server.holds() == [parent]
