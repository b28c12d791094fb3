"""`torchwheel release` on stub projects. The index that it asks is the loopback one."""

import shutil
import subprocess
import sys
import tarfile

import pytest
from uv import find_uv_bin

from support.projects import PARENT, Project
from support.releases import LOGIN, pypiserver
from support.stubs import stub_torch
from torchwheel.indexes.settings import IndexSettings
from torchwheel.release.remote import Index

NOXFILE = "from torchwheel.nox import register_sessions\nregister_sessions()\n"


def rules(result):
    return [f["rule"] for f in result.json["findings"] if f["severity"] != "warning"]


def release(project, index, *options, status=0):
    asked = ("--check-url", f"{index.url}/simple")
    return project.run("release", "--json", *asked, *options, status=status)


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
    for torch in ("2.13.0", "2.14.1"):
        builder = clone(torch)
        built.add(builder.run("build", f"cpu-torch{torch}", "--json").json["builds"][0]["sha256"])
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


@pytest.mark.lengthy
def test_a_locked_release_takes_every_file_from_the_locks(project, index):
    project.write(PARENT | {".gitignore": "dist\n"}).configure('parent = "server"')
    assert "torchwheel lock" in release(project, index, "--locked", status=1).text
    project.run("lock")
    project.commit()

    files = release(project, index, "--locked").json["files"]

    assert [file["locked"] for file in files] == [True] * 4


def test_offline_makes_the_files_and_does_not_pass(project, index):
    project.write({".gitignore": "dist\n"}).commit()
    house = ("--find-links", index.default, "--find-links", index.variant("cpu"))

    assert rules(release(project, index, "--offline", *house, status=3)) == ["index"]

    assert index.requests == []
    assert len(project.dist()) == 2


def test_a_wheel_that_changes_during_the_release_has_no_record(project, index):
    spoil = f"    [w.write_text('') for w in Path({str(project.root)!r}).glob('dist/*.whl')]\n"
    start = "def build_sdist(sdist_directory, config_settings=None):\n"
    project.replace("backend.py", start, start + spoil)
    project.write(PARENT).configure('parent = "server"')

    assert rules(release(project, index, status=1)) == ["sdist", "no-record", "no-record"]


def test_an_index_that_is_down_fails_what_has_to_be_built(project, index):
    project.run("build")
    index.broken["/simple/"] = 503

    findings = release(project, index, status=1).json["findings"]

    said = {f["rule"]: f["severity"] for f in findings if "503" in f["message"]}
    assert said == {"sdist": "error", "index": "unchecked"}


def test_the_index_is_asked_with_a_password_in_utf_8(index):
    index.login = "me:pä€ss"
    asked = Index(f"{index.url}/whl/cpu", IndexSettings(), ("me", "pä€ss"))

    assert [file.version for file in asked.files_of("torch")] == ["2.13.0+cpu"]


@pytest.mark.lengthy
def test_a_parent_reaches_its_users_through_a_static_index(project, index, tmp_path):
    stub_torch(index.variant("cpu"), release="2.14.1")
    project.write(PARENT | {".gitignore": "dist\n"})
    project.configure('parent = "server"\ndestination = "index"')
    project.replace("torchwheel.toml", '"2.13.0"', '["2.13.0", "2.14.1"]').commit()

    assert release(project, index).json["findings"] == []
    again = project.run("release", "--check-url", f"{index.url}/simple")
    assert "`torchwheel index FOLDER`" in again.stdout
    assert "The index has 4 wheels" in project.run("index", tmp_path / "site").stdout

    pin = "server==7.0+cpu.torch2.13.0"
    assert f"{pin} torch==2.13.0+cpu" in (tmp_path / "site/index.html").read_text()
    links = [tmp_path / "site/cpu/server", tmp_path / "site/cpu/demo", index.variant("cpu")]
    options = [f"--find-links={link}" for link in links]
    assert answer_after_pip(project, tmp_path / "venv", "server", pin, *options) == 2130
    with tarfile.open(project.root / "dist/server-7.0.tar.gz") as archive:
        assert b"Requires-Dist: demo==1.0\n" in archive.extractfile("server-7.0/PKG-INFO").read()
