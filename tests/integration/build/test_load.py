"""A compile that takes much memory or time, and what is said of it."""

import json

from support.stubs import script

MIB = 1 << 20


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
    tables = "#define A(x) x, x, x, x, x, x, x, x, x, x\nint table[] = {A(A(A(A(A(A(1))))))};"
    cmake_project.write({"csrc/slow.c": tables})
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
