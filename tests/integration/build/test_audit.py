"""The audit inside a build."""

import functools
import os
import shutil
import subprocess
import sys

import pytest

from support.projects import INIT, SOURCE
from support.stubs import shared_library, write_files


def test_a_wheel_is_held_to_the_files_of_the_torch_that_built_it(project, tmp_path):
    (build,) = project.run("build", "--json").json["builds"]
    assert "the audit, against torch 2.13.0+cpu" in build["checked"]
    # The stub has the name of a shipped build, which lacks its one symbol.
    project.run("audit", f"dist/{build['file']}", "--torch=2.13.0+cpu", status=1)
    assert not (tmp_path / "cache/exports").exists()


def test_a_defect_stops_the_build_before_the_smoke_test_unless_it_is_waived(project):
    project.write({"src/demo/_C.c": f"// -Wl,-z,execstack\n{SOURCE}"})
    refusal = project.refusal()
    assert "executable-stack: demo/_C.so asks for an executable stack" in refusal
    assert 'waive = ["executable-stack:demo/_C.so"]' in refusal
    assert "=== smoke" not in project.logs()

    # No loader sees this one, so the smoke test passes with any glibc.
    project.write({"src/demo/_C.c": SOURCE}).configure('stable-abi = "2.13"')
    assert "classic-abi-range" in project.refusal()
    project.configure('stable-abi = "2.13"\nwaive = ["classic-abi-range"]')
    assert "audit, waived classic-abi-range" in project.run("build").stdout


def test_a_mistyped_waiver_is_a_configuration_error(project):
    result = project.configure('waive = ["exec-stack"]').run("list", status=2)
    assert (
        "waive: 'exec-stack' is not an audit rule; did you mean 'executable-stack'?" in result.text
    )


def test_what_harms_the_whole_process_stops_a_build(project):
    project.write({"src/demo/_C.c": f"// -l:crtfastmath.o\n{SOURCE}"})
    assert "fast-math: demo/_C.so was linked with -ffast-math" in project.refusal()


@pytest.mark.parametrize("flags", ["", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib"])
def test_a_sibling_is_found_whatever_the_users_library_path_has(project, tmp_path, flags):
    core = functools.partial(
        shared_library, "int core(void) { return N; }", "-Wl,-soname,libcore.so"
    )
    source = f"// -Lsrc/demo/lib -lcore {flags}\nint core(void); int run(void) {{ return core(); }}"
    project.write({"src/demo/lib/libcore.so": core("-DN=2"), "src/demo/_C.c": source})
    (build,) = project.run("build", "--json").json["builds"]
    assert build["notes"] == []

    shutil.unpack_archive(project.root / "dist" / build["file"], tmp_path / "site", "zip")
    stale = write_files(tmp_path / "stale", {"libcore.so": core("-DN=1")})
    code = f"import ctypes; exit(ctypes.CDLL('{tmp_path}/site/demo/_C.so').run())"
    env = os.environ | {"LD_LIBRARY_PATH": str(stale)}
    assert subprocess.run([sys.executable, "-c", code], env=env, check=False).returncode == 2


def test_a_library_that_is_loaded_under_two_of_its_names_is_refused(project):
    core = shared_library("int state;", "-Wl,-soname,libcore.so.1")
    opens = 'ctypes.CDLL(str(pathlib.Path(__file__).with_name("libcore.so")))\n'
    files = {"src/demo/libcore.so": core, "src/demo/libcore.so.1": core}
    files["src/demo/_C.c"] = f"// -Wl,--no-as-needed src/demo/libcore.so.1\n{SOURCE}"
    project.write(files | {"src/demo/__init__.py": INIT + opens})
    assert "loads both demo/libcore.so and its copy libcore.so.1" in project.refusal()

    project.replace("src/demo/__init__.py", '"libcore.so"', '"libcore.so.1"')
    assert "warning soversion-copies" in project.run("build").stdout
