"""A wheel is skipped only while every one of its inputs is unchanged."""

import os
import shutil

import pytest

from support.projects import REPOSITORY
from support.stubs import script, stub_torch
from torchwheel.build.fingerprint import Snapshot
from torchwheel.plan import load_plan


def is_built(project, *arguments, **env):
    (build,) = project.run("build", "--json", *arguments, **env).json["builds"]
    return not build["up_to_date"]


def edit_keeping_size_and_mtime(path):
    before = path.stat()
    path.write_text(path.read_text().replace("1", "2"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_nothing_changed_means_no_work_and_no_network(project, index):
    assert is_built(project.commit())
    index.requests.clear()

    assert not is_built(project, UNRELATED="1", MAX_JOBS="1")
    assert "up to date" in project.run("build").stdout
    assert index.requests == []
    assert is_built(project, "--force")


@pytest.mark.lengthy
def test_each_input_forces_a_rebuild(project, index, tmp_path):
    files = {"src/a.h": "1", "src/demo/a.py": "1", "src/demo/b.py": "", "ignored/test.sh": "true"}
    project.write(
        files | {"ignored/smoke.py": "", ".gitignore": "ignored\n", "a.cmake": "$ENV{FP8}"}
    )
    project.configure('smoke = "ignored/smoke.py"\ntest-command = "sh {project}/ignored/test.sh"')
    stub_torch(index.variant("cpu"), release="2.14.1")
    project.write({"ignored/include/a.h": "1"})
    (project.root / "include").symlink_to("ignored/include")
    root, env = project.commit().root, project.env
    changes = {
        "a source": lambda: project.replace("src/demo/_C.c", "return", "return 1 +"),
        "a header": lambda: edit_keeping_size_and_mtime(root / "src/a.h"),
        "a Python file": lambda: edit_keeping_size_and_mtime(root / "src/demo/a.py"),
        "a deleted file": lambda: project.write({"src/demo/b.py": None}),
        "a linked folder": lambda: edit_keeping_size_and_mtime(root / "include/a.h"),
        "a pretended version": lambda: env.update(SETUPTOOLS_SCM_PRETEND_VERSION="2"),
        "a commit": project.commit,
        "a tag": lambda: project.git("tag", "v1"),
        "the configuration": lambda: project.waive("executable-stack"),
        "the smoke script": lambda: project.write({"ignored/smoke.py": "pass"}),
        "the tests": lambda: project.write({"ignored/test.sh": ":"}),
        "compiler flags": lambda: env.update(CFLAGS="-O1"),
        "a variable that a script names": lambda: env.update(FP8="1"),
        "the toolchain": lambda: env.update(CXX=str(script(tmp_path / "cxx", "echo g++ 11.4.0"))),
        "torch": lambda: project.replace("torchwheel.toml", "2.13.0", "2.14.1"),
        "a changed wheel": lambda: (root / "dist" / project.dist()[0]).write_text("other"),
        "a missing wheel": lambda: shutil.rmtree(root / "dist"),
    }
    assert is_built(project)

    for what, change in changes.items():
        change()
        assert is_built(project), what
    assert not is_built(project)


def test_another_release_of_the_tool_rebuilds(project, tmp_path):
    tool = shutil.copytree(REPOSITORY / "python/torchwheel", tmp_path / "tool/torchwheel")
    project.env["PYTHONPATH"] = str(tool.parent)
    assert is_built(project)

    (tool / "__init__.py").write_text('__version__ = "99"')

    assert is_built(project)


def test_an_edit_during_the_build_is_not_taken_for_built(project):
    project.configure("test-command = \"sh -c 'echo 2 > $0' {project}/late.txt\"")
    assert (
        "files changed during the build" in project.write({"late.txt": "1\n"}).run("build").stdout
    )

    assert is_built(project.write({"late.txt": "1\n"}))


def test_a_pyproject_that_is_edited_after_planning_is_not_taken_for_built(project):
    (planned,) = load_plan(project.root).cells
    project.replace("pyproject.toml", "dependencies = [", 'dependencies = ["numpy", ')
    (current,) = load_plan(project.root).cells

    snapshot = Snapshot.take(project.root, current)

    assert snapshot.fingerprint(planned) != snapshot.fingerprint(current)


def test_a_wheel_under_a_new_tag_replaces_the_old_one(project):
    project.run("build")

    project.configure('config-settings = { tag = "py38-none" }').run("build")

    assert [name.split("-")[2] for name in project.dist()] == ["py38"]


def test_after_a_forced_build_fails_the_old_wheel_is_not_up_to_date(project, tmp_path):
    (tmp_path / "passes").touch()
    project.configure(f'test-command = "test -e {tmp_path}/passes"').run("build")
    (tmp_path / "passes").unlink()

    project.refusal("--force")

    assert "test-command failed" in project.refusal()


def test_a_replaced_wheel_in_the_wheelhouse_is_installed_anew(project, tmp_path):
    stub_torch(tmp_path / "house")
    project.run("build", PIP_FIND_LINKS=tmp_path / "house")

    stub_torch(tmp_path / "house", requires=["absent"])

    assert "absent" in project.refusal(PIP_FIND_LINKS=tmp_path / "house")
