"""A compile that takes much memory or time, and what is said of it."""

import json

import pytest

from support.processes import killing
from support.projects import finish
from support.stubs import script

MIB = 1 << 20
TABLES = "#define A(x) x, x, x, x, x, x, x, x, x, x\nint table[] = {A(A(A(A(A(A(1))))))};"


def test_a_killed_compile_is_retried_with_fewer_jobs_and_keeps_its_objects(cmake_project, tmp_path):
    calls = tmp_path / "calls"
    compiler = f"""\
for last do :; done
case $last in *csrc/*.c) echo "$MAX_JOBS:${{last##*/}}" >> {calls} ;; esac
case "$MAX_JOBS $*" in 4*hungry.c) sleep 0.5; kill -9 $$ ;; esac
exec cc "$@"
"""
    cmake_project.env["CC"] = str(script(tmp_path / "cc-wrapper", compiler))
    cmake_project.write({"csrc/hungry.c": "int hungry;"})
    cmake_project.replace("CMakeLists.txt", "csrc/demo.c", "csrc/demo.c csrc/hungry.c")

    (build,) = cmake_project.run("build", "--jobs=4", "--json").json["builds"]

    assert sorted(calls.read_text().split()) == ["2:hungry.c", "4:demo.c", "4:hungry.c"]
    assert build["compile"]["jobs"] == 2
    assert any("was retried with 2 at a time" in note for note in build["notes"])


def test_the_slowest_file_and_its_memory_are_recorded_and_remembered(cmake_project):
    cmake_project.write({"csrc/slow.c": TABLES})
    cmake_project.replace("CMakeLists.txt", "csrc/demo.c", "csrc/demo.c csrc/slow.c")

    (build,) = cmake_project.run("build", "--json").json["builds"]

    slowest = build["compile"]["slowest"][0]
    assert slowest["file"] == "csrc/slow.c"
    assert 0 < slowest["seconds"] <= build["compile_seconds"]
    assert 50 * MIB < slowest["memory"] == build["compile"]["peak_memory"]
    (known,) = cmake_project.root.glob(".torchwheel/memory/*")
    assert json.loads(known.read_text())["files"]["csrc/slow.c"] == slowest["memory"]
    (again,) = cmake_project.run("build", "--json").json["builds"]
    assert (again["up_to_date"], again["compile"]) == (True, build["compile"])


@pytest.mark.lengthy
def test_dev_too_goes_on_when_the_real_compiler_is_killed(cmake_project):
    project = cmake_project.write({"csrc/slow.c": TABLES})
    project.replace("CMakeLists.txt", "csrc/demo.c", "csrc/demo.c csrc/slow.c")
    asks = "import demo, ctypes; print(ctypes.c_int.in_dll(demo.library, 'table').value)"

    for number in "12":  # the backend, and then its commands alone
        project.write({"csrc/slow.c": TABLES.replace("(1)", f"({number})")})
        run = project.start("dev", "cpu", "-j4", "--", "python", "-c", asks)
        result = finish(killing(run, project, "cc1", "slow.c"))

        assert "goes on with 2 at a time" in result.stderr
        assert ("look for torch" in result.stderr) == (number == "1")
        assert result.stdout == f"{number}\n"
