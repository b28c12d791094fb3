"""`torchwheel release` on stub projects. The index that it asks is the loopback one."""

import shutil
import subprocess
import sys
import tarfile

from uv import find_uv_bin

from support.projects import Project
from support.releases import LOGIN, pypiserver
from support.stubs import stub_torch

NOXFILE = "from torchwheel.nox import register_sessions\nregister_sessions()\n"
PARENT = {
    "server/pyproject.toml": """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "server"
version = "7.0"
dependencies = ["demo"]
""",
    "server/server/__init__.py": "from demo import library\n",
}


def rules(result):
    return [f["rule"] for f in result.json["findings"] if f["severity"] != "warning"]


def answer_after_pip(project, venv, module, *arguments):
    """Install with plain pip where there is no torchwheel, and call into the library."""

    def execute(*command):
        env = project.env | {"PIP_CONFIG_FILE": "/dev/null", "CC": "cc"}
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python = venv / "bin/python"
    execute(find_uv_bin(), "venv", "--no-project", "--python", sys.executable, venv)
    options = ["--no-compile", "--no-cache-dir", "--disable-pip-version-check"]
    options += ["--index-url", project.env["UV_DEFAULT_INDEX"]]
    execute(sys.executable, "-m", "pip", "--python", python, "install", *options, *arguments)
    return int(execute(python, "-I", "-c", f"import {module}; print({module}.library.answer())"))


def test_from_a_commit_to_a_users_import(project, index, tmp_path):
    project.write(PARENT | {"noxfile.py": NOXFILE, ".gitignore": "dist\n__pycache__\n"})
    project.configure('parent = "server"').commit()
    stub_torch(index.default, label=None)

    assert "The release passed" in project.run("-s", "release", module="nox").stdout

    sdists = [name for name in project.dist() if name.endswith(".tar.gz")]
    assert sdists == ["demo_cpu-1.0.tar.gz", "server_cpu-7.0.tar.gz"]
    with pypiserver(tmp_path / "server") as server:
        project.run("publish", "--publish-url", server.url, **LOGIN)
        assert server.holds() == project.dist()
        # From the sdists, the parent's of which has to lead to the renamed extension.
        options = ["--extra-index-url", f"{server.url}simple", "--no-binary=demo-cpu,server-cpu"]
        assert answer_after_pip(project, tmp_path / "a", "server", "server-cpu", *options) == 2130
        assert (
            answer_after_pip(project, tmp_path / "b", "server", "server-cpu", *options[:2]) == 2130
        )


def test_cells_from_different_clones_merge_without_a_rebuild(project, index, tmp_path):
    stub_torch(index.variant("cpu"), release="2.14.1")
    project.configure('destination = "index"')
    project.replace("torchwheel.toml", '"2.13.0"', '["2.13.0", "2.14.1"]').commit()

    def clone(name):
        project.git("clone", "--quiet", ".", str(tmp_path / name))
        caches = ("TORCHWHEEL_CACHE_DIR", "UV_CACHE_DIR")
        own = {cache: str(tmp_path / f"{name}-{cache}") for cache in caches}
        return Project(tmp_path / name, project.env | own)

    gatherer, built = clone("gatherer"), set()
    for release in ("2.13.0", "2.14.1"):
        builder = clone(release)
        built.add(builder.run("build", f"cpu-torch{release}", "--json").json["builds"][0]["sha256"])
        for folder in ("dist", ".torchwheel/records"):
            shutil.copytree(builder.root / folder, gatherer.root / folder, dirs_exist_ok=True)

    result = gatherer.run("release", "--json").json

    assert [build["up_to_date"] for build in result["builds"]] == [True, True]
    *wheels, sdist = result["files"]
    assert {wheel["sha256"] for wheel in wheels} == built
    assert result["findings"] == []
    assert sdist["file"] == "demo-1.0.tar.gz"
    assert not list(gatherer.root.glob(".torchwheel/work/cpu-*/"))
    with tarfile.open(gatherer.root / "dist" / sdist["file"]) as archive:
        assert b'"torch==2.13.0"' in archive.extractfile("demo-1.0/pyproject.toml").read()


def test_a_release_that_no_longer_passes_cannot_be_published(project, index):
    publish = ("publish", "--dry-run", "--publish-url", index.url)
    publish += ("--check-url", f"{index.url}/simple")
    project.run("release")
    project.run(*publish)

    index.requests.clear()
    index.broken["/simple/demo-cpu/"] = 503
    assert "HTTP 503" in project.run("release", status=3).stdout
    assert index.requests == ["/simple/demo-cpu/"]  # nothing was built or checked again
    assert "no release has passed" in project.run(*publish, status=1).stderr

    index.broken.clear()
    project.write({"dist/demo_cpu-0.9.tar.gz": ""})
    assert rules(project.run("release", "--json", status=1)) == ["stray-file"]
    assert "demo_cpu-0.9.tar.gz" in project.dist()


def test_a_cell_that_fails_fails_the_release(project):
    result = project.write({"src/demo/_C.c": "nonsense"}).run("release", status=1)

    assert "the compiler rejected the source" in result.stdout
    assert "there is no wheel for cpu-torch2.13.0" in result.stdout
    assert project.dist() == []


def test_an_sdist_that_builds_less_than_the_wheel_is_refused(project):
    project.replace("backend.py", '"src"):\n', '"src/demo/__init__.py"):\n')

    (finding,) = [
        f
        for f in project.run("release", "--json", status=1).json["findings"]
        if f["rule"] == "sdist"
    ]

    assert "demo/_C.so" in finding["message"]
    assert [name for name in project.dist() if not name.endswith(".whl")] == []
