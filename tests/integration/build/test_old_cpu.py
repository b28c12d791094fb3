"""The run on an emulated old processor."""

import json
import shutil

import pytest

from support.projects import INIT
from support.stubs import make_wheel, shared_library

with_qemu = pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="qemu-user is not installed")

# The assembler takes this whatever the flags are, so a test chooses whether the build sees any.
AVX = '__asm__ volatile("vzeroupper");'
ON_LOAD = f"__attribute__((constructor)) static void start(void) {{ {AVX} }}\n"
ON_CALL = f"int answer(void) {{ {AVX} return 1; }}\n"
CHOOSING = f'int answer(void) {{ if (__builtin_cpu_supports("avx2")) {AVX} return 1; }}\n'
LEFT = "the oldest processor (it is left to `torchwheel test` and `release`)"


@pytest.fixture
def emulated(project):
    del project.env["TORCHWHEEL_EMULATOR"]
    return project


def own_checks(entry):
    return [check for check in entry["checks"] if check["id"] == "old-cpu"]


def release(project, index, status=0):
    asked = ("--check-url", f"{index.url}/simple")
    return project.run("release", "--json", *asked, status=status).json


@with_qemu
def test_a_build_that_sees_the_flag_refuses_an_initialiser_and_passes_a_choice(emulated):
    emulated.configure('smoke = "smoke.py"').write(
        {"smoke.py": "import demo\ndemo.library.answer()"}
    )

    text = emulated.write({"src/demo/_C.c": f"// -mavx2\n{ON_LOAD}{CHOOSING}"}).refusal()
    assert "`import demo` ends the process on the oldest processor" in text
    assert "demo/_C.so runs an instruction of newer processors" in text

    emulated.write({"src/demo/_C.c": f"// -mavx2\n{CHOOSING}"})
    (build,) = emulated.run("build", "--json").json["builds"]
    assert [check["outcome"] for check in own_checks(build)] == ["passed"]


@with_qemu
@pytest.mark.lengthy
def test_a_build_leaves_it_to_the_release_which_runs_the_script_too(emulated, index):
    emulated.configure('smoke = "smoke.py"\nsdist = false')
    emulated.write({"src/demo/_C.c": ON_CALL, "smoke.py": "import demo\ndemo.library.answer()"})
    assert LEFT in emulated.run("build", "--json").json["builds"][0]["not_checked"]

    result = release(emulated, index, status=1)

    assert "failed-check" in [finding["rule"] for finding in result["findings"]]
    assert "`smoke script` ends the process" in result["builds"][0]["error"]["problem"]


@with_qemu
@pytest.mark.lengthy
def test_a_package_that_reads_cpuinfo_to_choose_passes_in_test(emulated):
    choice = "name = '_k_avx2' if ' avx2' in open('/proc/cpuinfo').read() else '_k'\n"
    emulated.write(
        {
            "src/demo/_k_avx2.c": ON_LOAD,
            "src/demo/_k.c": "",
            "src/demo/_fast.c": ON_LOAD,
            "src/demo/__init__.py": f"{INIT}{choice}ctypes.CDLL(f'{{__path__[0]}}/{{name}}.so')",
        }
    ).run("build")

    (entry,) = emulated.run("test", "--json").json["builds"]

    assert [check["outcome"] for check in own_checks(entry)] == ["passed"]
    (note,) = [note for note in entry["notes"] if "illegal instruction" in note]
    assert note.startswith("demo/_fast.so ends the process")


@with_qemu
@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("keys", "guard", "reason"),
    [
        (
            "",
            "if ' avx' not in open('/proc/cpuinfo').read(): raise ImportError('no AVX')\n",
            "no AVX",
        ),
        ('skip-imports = "demo/_C.so"', "", "`skip-imports` lists it"),
    ],
)
def test_a_wheel_for_newer_processors_has_two_ways_to_say_so(emulated, keys, guard, reason):
    files = {"src/demo/_C.c": f"// -mavx2\n{ON_LOAD}", "src/demo/__init__.py": guard + INIT}

    (build,) = emulated.configure(keys).write(files).run("build", "--json").json["builds"]

    (check,) = own_checks(build)
    assert check["outcome"] == "not-run"
    assert reason in check["reason"]


@with_qemu
@pytest.mark.lengthy
def test_a_dependency_that_needs_a_newer_processor_is_not_the_wheels_fault(emulated, index):
    files = {"new.py": "import ctypes\nctypes.CDLL(__file__[:-3] + '.1.so')\n"}
    make_wheel(index.default, "new", "1", files | {"new.1.so": shared_library(ON_LOAD)})
    emulated.replace("pyproject.toml", "dependencies = [", 'dependencies = ["new", ')
    emulated.configure('require-checks = ["old-cpu"]').write({"src/demo/a.py": "import new"})

    (check,) = own_checks(emulated.run("build", "--json").json["builds"][0])

    assert check["reason"] == "new.1.so, which is not the wheel's, needs a newer processor"


@pytest.mark.lengthy
def test_without_an_emulator_only_a_release_that_requires_it_waits(project, index):
    (file,) = release(project.configure("sdist = false"), index)["files"]
    (check,) = own_checks(file)
    assert check["outcome"] == "not-run"
    assert "TORCHWHEEL_EMULATOR names no program; unset it" in check["reason"]

    project.configure('sdist = false\nrequire-checks = ["old-cpu"]')
    findings = release(project, index, status=3)["findings"]
    (waiting,) = [finding for finding in findings if finding["rule"] == "required-check"]
    assert "a machine that has what was lacking" in waiting["fix"]


@pytest.mark.lengthy
def test_a_record_from_before_this_check_is_up_to_date_and_can_be_released(project, index):
    project.configure("sdist = false").run("build")
    (path,) = project.root.glob(".torchwheel/records/*.whl.json")
    record = json.loads(path.read_text())
    record["checks"] = [check for check in record["checks"] if check["id"] != "old-cpu"]
    del record["operators"]
    path.write_text(json.dumps(record))

    assert project.run("build", "--json").json["builds"][0]["up_to_date"]
    assert release(project, index)["builds"][0]["up_to_date"]


@with_qemu
@pytest.mark.lengthy
def test_a_submodule_that_the_import_takes_only_on_newer_processors_is_no_fault(emulated):
    guard = "import torch\nif ' avx' in open('/proc/cpuinfo').read():\n    from . import fast\n"
    files = {"src/demo/__init__.py": guard, "src/demo/fast.py": INIT}
    emulated.write(files | {"src/demo/_C.c": f"// -mavx2\n{ON_LOAD}"})

    (check,) = own_checks(emulated.run("build", "--json").json["builds"][0])

    assert (check["outcome"], check["optional"]) == ("not-run", True)
