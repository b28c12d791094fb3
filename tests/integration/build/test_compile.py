"""Staging and compiling, through scikit-build-core, CMake and ninja."""

import os
import shutil

import pytest

from support.advice import append
from support.projects import CMAKE, Project
from support.stubs import make_wheel, script, stub_torch

ASKS = 'smoke = "smoke.py"'


def expect(project, answer):
    return project.write({"smoke.py": f"import demo\nassert demo.library.answer() == {answer}"})


def compiles(project, **env):
    project.run("build", **env)
    return "Building C object" in project.logs()


def test_a_build_in_an_awkward_path_outside_git(tmp_path, stub_env):
    project = Project(tmp_path / "mes données (v2) 100%" / "démo", stub_env).write(CMAKE)
    fake_tools = script(tmp_path / "bin/cmake", "exit 9").parent
    script(fake_tools / "ninja", "exit 9")

    path = f"{fake_tools}:{os.environ['PATH']}"
    project.run("build", PATH=path, CMAKE_EXECUTABLE=fake_tools / "cmake")

    assert project.dist()[0].startswith("demo_cpu-1.0-cp3")
    assert "import torch" in project.member("demo/__init__.py")
    assert str(tmp_path) not in project.member("_C.so")  # the project asks for such an RPATH


@pytest.fixture
def old_cmake(index):
    """It fails any build that takes it."""
    make_wheel(index.default, "cmake", "3.31.0", {"cmake/__init__.py": "raise SystemExit(9)"})
    return "+ cmake==3.31.0"


@pytest.mark.lengthy
def test_a_limit_on_cmakes_version_holds_for_as_long_as_it_stands(cmake_project, old_cmake):
    project, limit = cmake_project, '[tool.scikit-build]\ncmake.version = "<4"\n\n'

    project.replace("pyproject.toml", "[project]", f"{limit}[project]").refusal()
    assert old_cmake in project.logs()

    project.replace("pyproject.toml", limit, "").run("build")

    project.refusal(SKBUILD_CMAKE_VERSION="<4")
    assert old_cmake in project.logs()


def test_a_lock_follows_a_limit_in_the_configuration(cmake_project, old_cmake):
    cmake_project.configure('config-settings = { "cmake.version" = "<4" }').run("lock", status=1)

    assert old_cmake in cmake_project.logs()


@pytest.mark.lengthy
def test_a_define_in_the_configuration_wins_over_the_pyprojects_arguments(cmake_project):
    arguments = '[tool.scikit-build]\ncmake.args = ["-DFAST:BOOL=ON", "-DSAFE=ON"]'
    append(cmake_project, "pyproject.toml", arguments)
    append(cmake_project, "CMakeLists.txt", 'message(STATUS "fast ${FAST}, safe ${SAFE}")')

    cmake_project.configure('config-settings.cmake.define.FAST = "OFF"').run("build")

    assert "fast OFF, safe ON" in cmake_project.logs()


@pytest.mark.lengthy
def test_only_what_changed_is_compiled(cmake_project):
    project = expect(cmake_project.configure(ASKS), 2130).write({".gitignore": "dist\n"}).commit()
    assert compiles(project)
    assert not project.git("status", "--porcelain")

    assert not compiles(project.write({"src/demo/more.py": ""}))

    source = project.root / "csrc/demo.c"
    before = source.stat()
    project.replace("csrc/demo.c", "return torch_release();", "return-torch_release();")
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert compiles(expect(project, -2130))


@pytest.mark.lengthy
def test_a_build_folder_does_not_outlive_what_it_was_made_from(cmake_project, index, tmp_path):
    project = cmake_project
    assert compiles(project)

    project.env["CC"] = str(script(tmp_path / "other-cc", 'exec cc "$@"'))
    assert compiles(project)

    project.env["CFLAGS"] = "-DSOMETHING"
    assert compiles(project)

    stub_torch(tmp_path / "house")
    assert compiles(project, PIP_FIND_LINKS=tmp_path / "house")

    stub_torch(index.variant("cpu"), release="2.14.1")
    expect(project.configure(ASKS).replace("torchwheel.toml", "2.13.0", "2.14.1"), 2141)
    assert compiles(project)


@pytest.mark.lengthy
def test_a_changed_default_of_a_cmake_option_takes_effect(cmake_project):
    project = cmake_project.configure(ASKS).replace(
        "csrc/demo.c", "torch_release();", "N + 0 * torch_release();"
    )
    option = 'set(N 1 CACHE STRING "")\nadd_compile_definitions(N=${N})\nadd_library'
    expect(project.replace("CMakeLists.txt", "add_library", option), 1).run("build")

    expect(project.replace("CMakeLists.txt", "N 1", "N 2"), 2).run("build")


@pytest.mark.lengthy
def test_a_checkout_can_be_moved(cmake_project, tmp_path):
    cmake_project.run("build")
    moved = Project(shutil.move(cmake_project.root, tmp_path / "moved"), cmake_project.env)

    assert compiles(moved.write({"src/demo/more.py": ""}))


def test_a_compiler_error_is_shown_with_its_remedy_and_log(cmake_project):
    text = cmake_project.replace("csrc/demo.c", "torch_release()", "nonsense").refusal()

    assert "csrc/demo.c:2:" in text
    assert "undeclared" in text
    assert "cause: the compiler rejected the source" in text
    assert (cmake_project.root / text.split("log:")[1].split()[0]).is_file()


def test_a_compiler_that_is_killed_points_to_memory(cmake_project, tmp_path):
    dies = 'case "$*" in *demo.c*) exit 137 ;; esac; exec cc "$@"'

    text = cmake_project.refusal(CC=script(tmp_path / "dying-cc", dies))

    assert "ran out of memory" in text
    assert "--jobs 1" in text


@pytest.mark.parametrize("flag", ["-march=native", "-mtune=native"])
def test_tuning_to_the_builders_cpu_is_a_warning(cmake_project, flag):
    cmake_project.replace(
        "CMakeLists.txt", "add_library", f"add_compile_options({flag})\nadd_library"
    )

    warned = "tunes the wheel to this machine's CPU" in cmake_project.run("build").stdout

    assert warned == (flag == "-march=native")
