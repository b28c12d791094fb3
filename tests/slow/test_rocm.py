"""HIP extensions that a real clang compiles, beside a stub torch. No GPU runs them."""

import re

import pytest

from support.hip import hip_runtime, real_rocm
from support.other_gpus import other_torch
from support.projects import REPOSITORY, execute
from torchwheel.wheel.elf import read_elf

KERNEL = """\
#include <hip/hip_runtime.h>
__global__ void fill(float *x) { x[threadIdx.x] = 1; }
extern "C" __attribute__((visibility("default"))) void run(float *x) { fill<<<1, 64>>>(x); }
"""
CMAKELISTS = """\
cmake_minimum_required(VERSION 3.26)
project(demo CXX)
{}
"""
WITH_THE_HELPER = """\
include(TorchWheel.cmake)
torchwheel_add_library(_C DESTINATION demo SOURCES fill.hip)
"""
WITH_CMAKE_ALONE = """\
enable_language(HIP)
add_library(_C MODULE fill.hip)
set_target_properties(_C PROPERTIES PREFIX "")
target_compile_options(_C PRIVATE --offload-compress)
install(TARGETS _C DESTINATION demo)
"""
CONFIG = """\
torch = "2.13.0"
smoke = "smoke.py"
[targets.rocm6.3]
archs = ["gfx942", "gfx90a:xnack-", "gfx1100"]
"""
SMOKE = "import demo\nassert demo.library.registered_kernels() == 1\n"


@pytest.fixture(scope="module")
def rocm(tmp_path_factory):
    return real_rocm(tmp_path_factory.mktemp("rocm"))


@pytest.fixture
def hip_project(cmake_project, index, rocm):
    files = {
        "torch/lib/libamdhip64.so": hip_runtime(),
        "torch/share/cmake/Torch/TorchConfig.cmake": "",
        "torch/include/torch/csrc/api/include/stub.h": "",
    }
    other_torch(index.variant("rocm6.3"), "rocm6.3", files=files)
    cmake_project.env["ROCM_PATH"] = str(rocm)
    helper = (REPOSITORY / "python/torchwheel/helpers/TorchWheel.cmake").read_text()
    own = {"torchwheel.toml": CONFIG, "smoke.py": SMOKE, "fill.hip": KERNEL, "csrc/demo.c": None}
    return cmake_project.write(own | {"TorchWheel.cmake": helper})


@pytest.mark.parametrize("recipe", [WITH_THE_HELPER, WITH_CMAKE_ALONE], ids=["helper", "alone"])
def test_cmake_compiles_for_the_archs_and_the_audit_lists_them(hip_project, index, recipe):
    project = hip_project.write({"CMakeLists.txt": CMAKELISTS.format(recipe)})
    project.run("build")

    (wheel,), (torch,) = project.root.glob("dist/*.whl"), index.variant("rocm6.3").glob("*.whl")
    (report,) = project.run("audit", wheel, "--torch", torch, "--json").json["wheels"]
    assert report["torch"] == {"2.13.0+rocm6.3": "links"}
    assert [it["arch"] for it in report["gpus"] if it["native"]] == ["gfx90a", "gfx942", "gfx1100"]
    assert "libamdhip64" not in project.member("RECORD")


def test_a_project_that_goes_by_its_own_list_of_archs_is_refused(hip_project):
    recipe = "set(CMAKE_HIP_ARCHITECTURES gfx942 gfx90a)\n" + WITH_CMAKE_ALONE
    text = hip_project.write({"CMakeLists.txt": CMAKELISTS.format(recipe)}).refusal()
    assert re.findall(r"missing-arch: demo/_C\.so lacks (\S+)", text) == ["gfx1100"]


def test_an_arch_that_the_compiler_lacks_is_refused_before_the_compile(hip_project):
    project = hip_project.replace("torchwheel.toml", "gfx1100", "gfx1999")
    assert "hipcc 6.3.3 cannot compile for arch gfx1999" in project.refusal()


@pytest.mark.parametrize("version", [None, "2", "3"])
def test_every_form_of_bundle_that_clang_writes_is_read(rocm, tmp_path, monkeypatch, version):
    monkeypatch.setenv("COMPRESSED_BUNDLE_FORMAT_VERSION", version or "2")
    groups = {"a": ["gfx90a:xnack+", "gfx90a:xnack-"], "b": ["gfx11-generic", "gfx942"]}
    for name, archs in groups.items():
        (tmp_path / f"{name}.hip").write_text(re.sub(r"\b(fill|run)\b", rf"{name}_\g<0>", KERNEL))
        options = [*(f"--offload-arch={it}" for it in archs), "-mcode-object-version=6", "-fPIC"]
        options += ["--offload-compress"] if version else []
        execute(rocm / "bin/hipcc", *options, "-c", f"{name}.hip", cwd=tmp_path)
    execute("cc", "-shared", "a.o", "b.o", "-o", "both.so", cwd=tmp_path)

    library = tmp_path / "both.so"
    assert library.read_bytes().count(b"CCOB" + bytes([int(version or 0), 0])) == 2 * bool(version)
    with library.open("rb") as file:
        read = sorted(sorted(map(str, archs)) for archs in read_elf(file).gpu_code)
    assert read == sorted(groups.values())
