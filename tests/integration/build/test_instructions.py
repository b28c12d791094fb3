"""The flags that choose a processor, whatever runs the compiler."""

import json
import shutil

import pytest

from support.managed import managed_project
from support.projects import QUICK, execute
from support.stubs import script
from torchwheel.build.stages.compile import instructions
from torchwheel.toolchain.compiles import Compiles
from torchwheel.toolchain.linker import Link
from torchwheel.toolchain.wrappers import Wrappers

NOTE = "-march=native tunes the wheel to this machine's CPU"
BY_MAKE = {
    "Makefile": """\
src/demo/made.so: made.o
\t$(COMPILER) -shared -o $@ made.o
made.o:
\techo $(FLAG) > flags.rsp && $(COMPILER) -fPIC -c @flags.rsp made.c && rm flags.rsp
""",
    "made.c": "int made(void) { return 1; }\n",
}
TRIAL = """\
include(CheckCCompilerFlag)
check_c_compiler_flag(-march=native HAS_NATIVE)
add_library(benchmark MODULE csrc/benchmark.c)
target_compile_options(benchmark PRIVATE -march=native)
add_library"""


def by_make(compiler, flag):
    return f'before-build = "make COMPILER={compiler} FLAG={flag}"'


def test_a_host_compiler_that_make_calls_by_its_path_is_seen(project):
    project.write(BY_MAKE).configure(by_make(shutil.which("gcc"), "-march=native"))
    assert NOTE in project.run("build").stdout

    project.configure(by_make(shutil.which("gcc"), "-mtune=native"))
    assert NOTE not in project.run("build").stdout


@pytest.mark.lengthy
def test_a_managed_compile_is_seen_also_when_the_cache_answers(tmp_path, stub_env):
    keys = by_make("gcc", "-march=native")
    project = managed_project(tmp_path / "project", stub_env, QUICK | BY_MAKE, keys)

    assert NOTE in project.run("build").stdout
    assert NOTE in project.write({"src/demo/a.py": ""}).run("build").stdout


@pytest.mark.lengthy
def test_native_stands_for_the_configured_level(tmp_path, stub_env):
    checks = "#if !defined(__SSE4_2__) || defined(__AVX__)\n#error another level\n#endif\n"
    source = f"// -march=native -mavx2 -mfma\n{checks}{QUICK['src/demo/_C.c']}"
    files, keys = QUICK | {"src/demo/_C.c": source}, 'march-native = "x86-64-v2"'
    project = managed_project(tmp_path / "project", stub_env, files, keys)

    assert NOTE not in project.run("build").stdout
    assert "another level" in project.replace("torchwheel.toml", "-v2", "-v3").refusal()


@pytest.mark.lengthy
def test_a_host_compiler_with_no_assembler_of_its_own_is_seen(project, tmp_path):
    body = '[ "$1" = --version ] && echo "clang version 19.1.7" && exit\nexec gcc -B/usr/bin "$@"'
    clang = script(tmp_path / "clang", body)
    project.replace("src/demo/_C.c", "#include", "// -march=native\n#include")

    assert NOTE in project.run("build", CC=clang, CXX=clang).stdout


@pytest.mark.lengthy
def test_a_trial_and_a_library_that_does_not_ship_raise_no_alarm(cmake_project):
    cmake_project.write({"csrc/benchmark.c": "int n;"}).replace(
        "CMakeLists.txt", "add_library", TRIAL
    )

    assert NOTE not in cmake_project.run("build").stdout


def test_an_object_that_is_kept_keeps_its_flags_until_it_is_compiled_again(tmp_path):
    compiles, wrappers = Compiles(tmp_path), Wrappers(tmp_path)

    def build(*calls):
        shutil.rmtree(wrappers.folder, ignore_errors=True)
        compiles.folder.mkdir(parents=True)
        wrappers.bin.mkdir()
        compiler = wrappers.noting("cc", ["cc"], [])
        for call in calls:
            execute(compiler, *call, "-c", "-xc", "/dev/null", "-o", "a.o", cwd=tmp_path)
        compiles.keep()
        return compiles.flags()[tmp_path / "a.o"]

    assert build(["-march=native"]) == ["-march=native"]
    assert build() == ["-march=native"]
    assert build(["-O2"]) == []


@pytest.mark.parametrize(
    ("words", "native"),
    [
        (["-Xcompiler=-O3,-march=native"], "-march=native"),
        (["-Xcompiler", "-fPIC -mcpu=native"], "-mcpu=native"),
        (["--options-file", "flags"], "-xHost"),
        (["@outer"], "-xHost"),
        (["-march=native", "-march=x86-64"], None),
        (["-DFLAGS=-O2 -march=native"], None),
    ],
)
def test_each_spelling(tmp_path, words, native):
    (tmp_path / "flags").write_text("-O2 -xHost")
    (tmp_path / "outer").write_text("@flags")
    wrappers = Wrappers(tmp_path)
    Compiles(tmp_path).folder.mkdir(parents=True)
    wrappers.bin.mkdir()
    execute(wrappers.noting("nvcc", ["true"], []), *words, "-c", "k.cu", cwd=tmp_path)
    link = Link(tmp_path / "_C.so", (), [tmp_path / "k.o"], (), ())

    seen = instructions.review([link], Compiles(tmp_path).flags(), tmp_path, {})

    assert seen.native_flag == native


@pytest.mark.parametrize(
    ("kernel", "other_flags", "is_doubtful"),
    [(b".text", [], False), (b".init_array", [], True), (b".text", ["-mfma"], True)],
    ids=["kernels alone", "an initialiser", "nothing left to choose"],
)
def test_only_code_that_may_run_unasked_slows_a_build(tmp_path, kernel, other_flags, is_doubtful):
    compiled = {tmp_path / "kernel.o": ["-mavx2"], tmp_path / "ops.o": other_flags}
    (tmp_path / "kernel.o").write_bytes(kernel)
    (tmp_path / "ops.o").write_bytes(b".text")

    link = Link(tmp_path / "_C.so", (), list(compiled), (), ())

    assert instructions.review([link], compiled, tmp_path, {}).is_doubtful == is_doubtful


def test_an_object_from_the_projects_own_cache_goes_by_what_is_declared(tmp_path):
    (tmp_path / "build").mkdir()
    commands = [{"command": "ccache cc -march=native -c a.c"}]
    (tmp_path / "build/compile_commands.json").write_text(json.dumps(commands))
    link = Link(tmp_path / "_C.so", (), [tmp_path / "build/a.o"], (), ())

    assert instructions.review([link], {}, tmp_path, {}).native_flag == "-march=native"
