"""A build that keeps objects gives the bytes of one that starts from nothing."""

import pytest

from support.changes import Changing, assert_incremental_builds_are_clean
from support.managed import cache_results, library_of, managed_project
from support.projects import SOURCE
from support.stubs import script, write_files

MARKED = SOURCE + "#include <mark.h>\nconst char *mark = MARK;\n"


def marked(project, folders):
    include = f"include_directories({folders})\nadd_library"
    return project.replace("CMakeLists.txt", "add_library", include).write({"csrc/demo.c": MARKED})


@pytest.mark.lengthy
def test_any_change_gives_the_wheel_of_a_new_clone(tmp_path, stub_env, index):
    """Four of the kinds. `tests/slow` has all of them, in several orders."""
    changing = Changing(tmp_path, stub_env, index)

    assert_incremental_builds_are_clean(changing, changing.changes(seed=0)[:4])


def test_a_header_outside_that_is_edited_during_the_compile_is_read_again(cmake_project, tmp_path):
    header = write_files(tmp_path / "sdk", {"mark.h": '#define MARK "before"'}) / "mark.h"
    edits = f'cc "$@" || exit; case "$*" in *-c*demo.c*) sed -i s/before/after/ {header} ;; esac'
    cmake_project.env["CC"] = str(script(tmp_path / "editing-cc", edits))
    marked(cmake_project, header.parent).run("build")
    assert "before" in cmake_project.member("_C.so")

    assert f"{header} differs" in cmake_project.run("build").stderr

    assert "after" in cmake_project.member("_C.so")


@pytest.mark.lengthy
def test_the_compiler_cache_sees_a_header_that_hides_another(tmp_path, stub_env):
    project = marked(managed_project(tmp_path / "project", stub_env), "first second")
    project.write({"first/other.h": "", "second/mark.h": '#define MARK "hidden"'}).run("build")

    assert cache_results(project.write({"first/more.h": ""}), "demo.c") == ["hit"]
    project.write({"first/mark.h": '#define MARK "hiding"'}).run("build")

    assert b"hiding" in library_of(project)


@pytest.mark.lengthy
def test_force_trusts_nothing_that_was_kept(tmp_path, stub_env):
    sdk = write_files(tmp_path / "sdk", {"second/mark.h": '#define MARK "hidden"'})
    project = marked(managed_project(tmp_path / "project", stub_env), f"{sdk}/first {sdk}/second")
    project.run("build")
    (left := project.work("build-env") / "left-over").touch()
    write_files(sdk, {"first/mark.h": '#define MARK "hiding"'})  # which nothing else notices

    project.run("build", "--force", CCACHE_STATSLOG=tmp_path / "stats")

    assert b"hiding" in library_of(project)
    assert not left.exists()
    assert "recache" in (tmp_path / "stats").read_text()
    assert "_hit" not in (tmp_path / "stats").read_text()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '\n[tool.scikit-build]\nbuild-dir = "mine/{build_type}"\n'),
        ("torchwheel.toml", 'config-settings.build-dir = "mine/Release"\n'),
    ],
)
@pytest.mark.lengthy
def test_a_build_dir_of_the_projects_own_is_used_and_keeps_its_objects(cmake_project, name, text):
    project = cmake_project.write({name: (cmake_project.root / name).read_text() + text})
    project.run("build")
    assert "/tree/mine/Release" in project.logs()

    project.write({"src/demo/more.py": ""}).run("build")

    assert "Building C object" not in project.logs()


def test_a_build_dir_outside_the_project_is_said_to_be_unused(cmake_project, tmp_path):
    cmake_project.configure(f'config-settings.build-dir = "{tmp_path}/elsewhere"')

    assert "elsewhere is not used" in cmake_project.run("build").stdout
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("first", ["made/mark.h", "made/unused.h"])
@pytest.mark.lengthy
def test_what_a_generator_writes_with_an_old_mtime_is_compiled(cmake_project, first):
    def generator(name, mark):
        return f"""import os, pathlib
path = pathlib.Path("{name}")
path.parent.mkdir()
path.write_text('#define MARK "{mark}"')
os.utime(path, (0, 0))"""

    run = """execute_process(COMMAND "${Python_EXECUTABLE}" "${CMAKE_SOURCE_DIR}/make.py"
                             WORKING_DIRECTORY "${CMAKE_BINARY_DIR}")
             add_library"""
    project = marked(cmake_project, '"${CMAKE_BINARY_DIR}/made" include')
    project.replace("CMakeLists.txt", "add_library", run)
    project.write(
        {"include/mark.h": '#define MARK "before"', "make.py": generator(first, "before")}
    )
    project.run("build")

    project.write({"make.py": generator("made/mark.h", "after")}).run("build")

    assert "after" in project.member("_C.so")
