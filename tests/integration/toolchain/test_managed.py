"""The managed toolchain: real packages from conda-forge, and a stub torch where one will do."""

import platform
import re
import signal
import socket
import sys
from pathlib import Path

import pytest

from support.managed import (
    CONFIG,
    LOADS,
    NOBODY_LISTENS,
    cache_results,
    copy_of,
    dynamic_tags,
    library_of,
    managed_project,
    unversioned_needs,
)
from support.projects import CMAKE, QUICK, Project, finish

CROSSING = Path(__file__).with_name("crossing")
TAG = f"manylinux_2_28_{platform.machine()}"


@pytest.fixture
def quick(tmp_path, stub_env):
    return managed_project(tmp_path / "project", stub_env, QUICK)


@pytest.fixture
def cmake(tmp_path, stub_env):
    return managed_project(tmp_path / "my project", stub_env)


def test_needs_no_tool_of_the_machine_and_uses_none(cmake, tmp_path):
    cmake.replace("CMakeLists.txt", "add_library(", "add_library(part STATIC part.c)\nadd_library(")
    cmake.write({"part.c": "int part;\n"})
    broken = dict.fromkeys(["CC", "CXX", "AR", "CUDACXX", "CUDA_HOME"], "/bin/false")

    (build,) = cmake.run("build", "--json", PATH=tmp_path / "nothing", **broken).json["builds"]

    assert build["file"].endswith(f"-{TAG}.whl")
    assert "glibc 2.28" in build["checked"]
    assert not {"DT_RPATH", "DT_RUNPATH"} & dynamic_tags(library_of(cmake))
    assert '"toolchain": "gcc 13.' in cmake.member("torchwheel.json")


@pytest.mark.lengthy
def test_two_folders_give_one_library_and_share_the_compile(cmake, tmp_path):
    cmake.env |= {"CFLAGS": "-g", "SKBUILD_INSTALL_STRIP": "false"}
    warm, cold = (copy_of(cmake, tmp_path / name) for name in ("a/longer/path", "cold"))

    assert cache_results(cmake, "demo.c") == ["miss"]
    assert cache_results(warm, "demo.c") == ["hit"]
    cold.run("build", CCACHE_RECACHE=1)

    assert library_of(cmake) == library_of(warm) == library_of(cold)
    assert b".debug_info" in library_of(cold)
    assert bytes(tmp_path) not in library_of(cold)


@pytest.mark.lengthy
def test_headers_are_still_tracked_after_a_cache_hit(cmake, tmp_path):
    """One is edited, and one is generated outside the build folder, where Ninja goes by name."""
    generate = """\
set(made "${CMAKE_BINARY_DIR}/../made.h")
add_custom_command(OUTPUT "${made}" DEPENDS made.in
  COMMAND "${CMAKE_COMMAND}" -E copy "${CMAKE_SOURCE_DIR}/made.in" "${made}")
target_sources(_C PRIVATE "${made}")
target_include_directories(_C PRIVATE "${CMAKE_BINARY_DIR}/..")
install("""
    cmake.replace("CMakeLists.txt", "install(", generate)
    cmake.replace("csrc/demo.c", "int answer", '#include "own.h"\n#include "made.h"\nint answer')
    cmake.write({"csrc/own.h": 'char own[] = "own 1";', "made.in": 'char made[] = "made 1";'})
    cmake.run("build")
    clone = copy_of(cmake, tmp_path / "the clone")
    assert cache_results(clone, "demo.c") == ["hit"]
    assert cache_results(clone.write({"src/demo/more.py": ""}), "demo.c") == []

    clone.replace("made.in", "made 1", "made 2").run("build")
    assert b"made 2" in library_of(clone)
    clone.replace("csrc/own.h", "own 1", "own 2").run("build")
    assert b"own 2" in library_of(clone)


@pytest.mark.lengthy
def test_a_second_python_compiles_nothing(tmp_path, stub_env):
    pythons = [f"3.{sys.version_info.minor + step}" for step in (0, 1)]
    project = managed_project(tmp_path / "project", stub_env, keys=f"python = {pythons}")
    assert cache_results(project, "demo.c") == ["miss", "hit"]
    assert len(project.dist()) == 2


def test_a_dead_cache_server_does_not_fail_a_build(cmake, tmp_path):
    log = tmp_path / "ccache.log"
    cmake.run("build", CCACHE_REMOTE_STORAGE=NOBODY_LISTENS, CCACHE_STATSLOG=log)
    assert "remote_storage_error" in log.read_text()


def test_offline_with_warm_caches_asks_nobody(quick, index, tmp_path):
    quick.run("build")
    clone = copy_of(quick, tmp_path / "clone")
    index.requests.clear()
    result = clone.run("build", "--offline", "--json", TORCHWHEEL_CONDA_CHANNEL=index.url)
    assert "glibc 2.28" in result.json["builds"][0]["checked"]
    assert index.requests == []


def test_offline_without_the_toolchain_says_what_to_do(quick, index, tmp_path):
    quick.env["TORCHWHEEL_CACHE_DIR"] = str(tmp_path / "cold")
    dead = quick.refusal(TORCHWHEEL_CONDA_CHANNEL=index.url.replace("//", "//me:secret@") + "/x")
    assert "could not be installed from conda-forge" in dead
    assert "TORCHWHEEL_CONDA_CHANNEL" in dead
    assert "secret" not in dead + quick.logs()
    assert "build once without --offline" in quick.refusal("--offline")


def test_ctrl_c_ends_an_install_and_leaves_it_incomplete(quick, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        process = quick.start(
            "build",
            TORCHWHEEL_CACHE_DIR=tmp_path / "cold",
            TORCHWHEEL_CONDA_CHANNEL=f"http://127.0.0.1:{silent.getsockname()[1]}/channel",
        )
        with silent.accept()[0]:
            process.send_signal(signal.SIGINT)
            process.wait(timeout=10)
    finish(process, status=130)
    assert not list(tmp_path.glob("cold/toolchains/*/.complete"))


@pytest.mark.real_torch
@pytest.mark.lengthy
def test_exceptions_strings_and_streams_cross_to_torch_and_back(tmp_path, real_env):
    project = Project(tmp_path / "crossing", real_env).write(
        {
            "torchwheel.toml": CONFIG.format(keys='smoke = "smoke.py"'),
            "pyproject.toml": CMAKE["pyproject.toml"],
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.26)\nproject(demo CXX)\n"
            "include(TorchWheel)\ntorchwheel_add_library(_C DESTINATION demo SOURCES ops.cpp)\n",
            "src/demo/__init__.py": LOADS,
            **{name: (CROSSING / name).read_text() for name in ("ops.cpp", "smoke.py")},
        }
    )
    (build,) = project.run("build", "--json").json["builds"]

    assert {"smoke script", "glibc 2.28"} <= set(build["checked"])
    assert project.logs().count("one cerr 2.5") == 2
    needs = unversioned_needs(library_of(project))
    assert needs
    assert [name for name in needs if not re.match(r"_Z\w{1,3}(3c10|5torch|2at)", name)] == []
