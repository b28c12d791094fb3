"""Libraries of which the package loads one."""

import pytest

from support.managed import managed_project
from support.projects import QUICK
from support.stubs import shared_library, stub_torch, write_files

SOUND = "int answer(void) { return 1; }\n"
ILLEGAL = "__attribute__((constructor)) static void start(void) { __builtin_trap(); }\n"
UNDEFINED = "int lost(void);\nint answer(void) { return lost(); }\n"
ONLY_ONCE = """#include <stdlib.h>
__attribute__((constructor)) static void enrol(void) {
  if (getenv("ENROLLED")) abort();
  setenv("ENROLLED", "1", 1);
}
"""
LOADS = "import ctypes, torch\nctypes.CDLL(__path__[0] + '/{}')\n"
IN_TURN = """\
import ctypes, torch
for name in {}:
    try:
        ctypes.CDLL(__path__[0] + '/' + name)
        break
    except OSError:
        pass
"""


def build(project):
    return project.run("build", "--json").json["builds"][0]


def needing(tmp_path, soname):
    """The source of a library that links one which no user has."""
    write_files(tmp_path, {soname: shared_library(SOUND, f"-Wl,-soname,{soname}")})
    return f"// {tmp_path / soname}\nint answer(void);\nint call(void) {{ return answer(); }}\n"


def test_a_copy_for_a_newer_processor_is_not_run_if_another_loads(project):
    project.write({"src/demo/_k_avx512.c": ILLEGAL, "src/demo/_k_generic.c": SOUND})
    gap = "demo/_k_avx512.so (it is for a processor with more instructions)"
    assert gap in build(project)["not_checked"]

    text = project.write({"src/demo/_k_generic.c": ILLEGAL}).refusal()
    assert "neither demo/_k_avx512.so nor any alternative to it can be loaded" in text


@pytest.mark.parametrize("copy", ["sm90a/_k", pytest.param("_k_avx2", marks=pytest.mark.lengthy)])
def test_a_copy_with_an_undefined_symbol_fails(project, copy):
    project.write({f"src/demo/{copy}.c": UNDEFINED, "src/demo/_k.c": SOUND})

    text = project.waive("undefined-symbol").refusal()

    assert f"demo/{copy}.so cannot be loaded on its own" in text


@pytest.mark.lengthy
def test_a_copy_for_another_torch_may_be_tried_first(project):
    project.waive("undefined-symbol").write(
        {
            "src/demo/torch-2.12/_k.c": UNDEFINED,
            "src/demo/torch-2.13/_k.c": SOUND,
            "src/demo/__init__.py": IN_TURN.format(["torch-2.12/_k.so", "torch-2.13/_k.so"]),
        }
    )
    assert "demo/torch-2.12/_k.so (it is for torch 2.12)" in build(project)["not_checked"]

    project.write({"src/demo/torch-2.12/_k.c": SOUND, "src/demo/torch-2.13/_k.c": UNDEFINED})
    assert "demo/torch-2.13/_k.so cannot be loaded" in project.refusal()


@pytest.mark.lengthy
def test_only_another_cudas_copy_may_lack_its_runtime(cuda_project, tmp_path):
    project = cuda_project.waive("torch-library")
    project.write({"src/demo/_k_cuda128.c": needing(tmp_path, "libcudart.so.12000")})
    gap = "demo/_k_cuda128.so (it is for another CUDA, and needs libcudart.so.12000)"
    assert gap in build(project.write({"src/demo/_k_cpu.c": SOUND}))["not_checked"]

    project.write({"src/demo/_k_cuda130.c": needing(tmp_path, "libcudart.so.13000")})
    assert "demo/_k_cuda130.so cannot be loaded" in project.refusal()


@pytest.mark.lengthy
def test_the_floor_needs_a_copy_of_its_own(project, index):
    stub_torch(index.variant("cpu"), release="2.10.0")
    only_on_13 = QUICK["src/demo/_C.c"]
    project.configure('stable-abi = "2.10"').waive("torch-symbol", "stable-abi-floor").write(
        {
            "src/demo/_C.c": SOUND,
            "src/demo/torch-2.13/_k.c": only_on_13,
            "src/demo/torch-2.10/_k.c": SOUND,
        }
    )
    assert "the oldest supported torch, 2.10.0+cpu" in build(project)["checked"]

    assert "torch-2.10/_k.so" in project.write({"src/demo/torch-2.10/_k.c": only_on_13}).refusal()


def test_copies_never_meet_on_the_old_glibc_or_through_their_subpackages(tmp_path, stub_env):
    files = {f"src/demo/{folder}/_k.c": ONLY_ONCE for folder in ("avx2", "generic")}
    files |= {f"src/demo/{it}/__init__.py": LOADS.format("_k.so") for it in ("avx2", "generic")}
    files["src/demo/__init__.py"] = "from . import generic\n"

    entry = build(managed_project(tmp_path / "project", stub_env, QUICK | files))

    assert {"3 libraries loaded", "glibc 2.28"} <= set(entry["checked"])
    assert entry["not_checked"][0].startswith("import demo.avx2, demo.generic (")


@pytest.mark.lengthy
def test_a_module_that_is_named_for_one_is_left_to_the_package(project):
    files = {"src/demo/__init__.py": "from . import _generic\n"}
    for name in ("generic", "avx2"):
        files[f"src/demo/_k_{name}.c"] = ONLY_ONCE
        files[f"src/demo/_{name}.py"] = "from . import __path__\n" + LOADS.format(f"_k_{name}.so")

    assert "import demo._avx2, demo._generic" in " ".join(
        build(project.write(files))["not_checked"]
    )
