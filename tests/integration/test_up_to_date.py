"""A wheel is skipped only while every one of its inputs is unchanged."""

import os
import shutil

from support.projects import REPOSITORY
from support.stubs import script, stub_torch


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


def test_each_input_forces_a_rebuild(project, index, tmp_path):
    files = {"src/a.h": "1", "src/demo/a.py": "1", "src/demo/b.py": "", "ignored/test.sh": "true"}
    project.write(
        files | {"ignored/smoke.py": "", ".gitignore": "ignored\n", "a.cmake": "$ENV{FP8}"}
    )
    project.configure('smoke = "ignored/smoke.py"\ntest-command = "sh {project}/ignored/test.sh"')
    stub_torch(index.variant("cpu"), release="2.14.1")
    root, env = project.commit().root, project.env
    changes = {
        "a source": lambda: project.replace("src/demo/_C.c", "return", "return 1 +"),
        "a header": lambda: edit_keeping_size_and_mtime(root / "src/a.h"),
        "a Python file": lambda: edit_keeping_size_and_mtime(root / "src/demo/a.py"),
        "a deleted file": lambda: project.write({"src/demo/b.py": None}),
        "a commit": project.commit,
        "a tag": lambda: project.git("tag", "v1"),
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
