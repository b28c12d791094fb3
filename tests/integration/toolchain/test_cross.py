"""Builds for aarch64, with the real cross compiler and emulator, and a stub torch."""

import io
import json
import platform
import tomllib
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from support.advice import append
from support.arm import PROGRAM, at_load, stub_torch_for_arm
from support.managed import dynamic_tags, library_of, managed_project
from support.projects import CMAKE, SOURCE
from support.stubs import make_wheel
from torchwheel.toolchain import gcc
from torchwheel.toolchain.conda import toolchains_folder
from torchwheel.variants.platforms import AARCH64

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86_64 crosses")


def built(project, *options):
    (build,) = project.run("build", "--json", *options).json["builds"]
    return build


def machine_of(data):
    return ELFFile(io.BytesIO(data))["e_machine"]


@pytest.mark.parametrize(
    "backend",
    [
        "own",
        *(pytest.param(it, marks=pytest.mark.lengthy) for it in ("cmake", "setuptools", "meson")),
    ],
)
def test_the_wheel_is_for_aarch64_and_its_record_says_how_it_ran(for_arm, backend):
    build = built(project := for_arm(backend))

    assert build["file"].endswith("-manylinux_2_28_aarch64.whl")
    assert machine_of(library_of(project)) == "EM_AARCH64"
    assert not dynamic_tags(library_of(project)) & {"DT_RPATH", "DT_RUNPATH"}
    passed = {(it["id"], "emulated" in it) for it in build["checks"] if it["outcome"] == "passed"}
    assert passed == {("audit", False), ("import", True), ("smoke", True), ("glibc", True)}
    assert "smoke script (emulated)" in build["checked"]


@pytest.mark.lengthy
def test_cmake_runs_natively_and_sees_nothing_of_this_machine(for_arm):
    project = for_arm("cmake").write({"tool.c": PROGRAM})
    lines = """
if(NOT "${CMAKE_SYSTEM_PROCESSOR};${CMAKE_HOST_SYSTEM_PROCESSOR}" STREQUAL "aarch64;aarch64")
  message(FATAL_ERROR "another processor")
endif()
find_path(STDIO stdio.h REQUIRED)
find_library(MATH m REQUIRED)
if(STDIO MATCHES "^/usr" OR MATH MATCHES "^/(usr|lib)")
  message(FATAL_ERROR "found ${STDIO} and ${MATH}")
endif()
set(CMAKE_MODULE_PATH ${CMAKE_SOURCE_DIR}/cmake)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module)
try_run(status compiled SOURCES ${CMAKE_SOURCE_DIR}/tool.c RUN_OUTPUT_VARIABLE said)
if(NOT said MATCHES made OR NOT "${Python_SOABI}${Python3_SOABI}" MATCHES aarch64.*aarch64)
  message(FATAL_ERROR "${said} ${Python_SOABI}")
endif()
add_executable(tool tool.c)
add_custom_command(OUTPUT made.c COMMAND tool > made.c)
target_sources(_C PRIVATE made.c)
"""
    built(append(project, "CMakeLists.txt", lines))

    assert machine_of(project.work("build-env/bin/ninja").read_bytes()) == "EM_X86_64"


@pytest.mark.lengthy
def test_a_setup_py_can_run_what_it_compiles(for_arm):
    project = for_arm("setuptools").write({"tool.c": PROGRAM})
    probes = """\
import os, subprocess
subprocess.run([os.environ["CC"], "tool.c", "-o", "tool"], check=True)
assert b"made" in subprocess.check_output(["./tool"], stdin=subprocess.DEVNULL)
assert subprocess.check_output("uname -m", shell=True) == b"aarch64\\n"
words = [letter * 9 for letter in "abcdefghij"]
assert subprocess.check_output(["gcc", "-E", "-P", "-xc", *map("-DA{0}={0}".format, words), "-"],
    input=" ".join("A" + word for word in words), text=True).split() == words
import torch
"""
    built(project.replace("setup.py", "import torch\n", probes))


USES_PNG = "#include <png.h>\nint png(void) { return png_access_version_number(); }\n"
BY_PKG_CONFIG = """\
find_package(PkgConfig REQUIRED)
pkg_check_modules(PNG REQUIRED IMPORTED_TARGET libpng)
target_link_libraries(_C PRIVATE PkgConfig::PNG)
execute_process(COMMAND pngfix ERROR_VARIABLE usage)
if(NOT usage MATCHES "Usage")
  message(FATAL_ERROR "its programs do not run: ${usage}")
endif()
"""
FROM_THE_WHEEL = """\
(mapped,) = {line.split()[-1] for line in open("/proc/self/maps") if "libpng" in line}
assert "/demo_cpu.libs/libpng16-" in mapped and demo.library.png() > 10600, mapped
"""


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "lines",
    [
        "find_package(PNG REQUIRED)\ntarget_link_libraries(_C PRIVATE PNG::PNG)",
        BY_PKG_CONFIG,
    ],
    ids=["find_package", "pkg-config"],
)
def test_libraries_are_those_of_aarch64(for_arm, lines):
    project = for_arm("cmake", 'libraries = ["libpng", "zlib"]')
    append(append(project, "CMakeLists.txt", lines), "csrc/demo.c", USES_PNG)

    build = built(append(project, "smoke.py", FROM_THE_WHEEL))

    with zipfile.ZipFile(project.root / "dist" / build["file"]) as wheel:
        libraries = [name for name in wheel.namelist() if ".so" in name]
        assert [machine_of(wheel.read(name)) for name in libraries] == ["EM_AARCH64"] * 2
    assert "glibc 2.28 (emulated)" in build["checked"]


@pytest.mark.lengthy
def test_a_setup_py_finds_libraries_by_name(for_arm):
    project = for_arm("setuptools", 'libraries = ["libpng", "zlib"]')
    project.replace("setup.py", "args=[]", 'args=[], libraries=["png"]')
    tool = "#include <png.h>\nint main(void) { return !png_access_version_number(); }\n"
    probes = """\
import subprocess, torch
subprocess.run(["gcc", "tool.c", "-lpng", "-o", "tool"], check=True)
subprocess.run(["./tool"], check=True)
"""
    project.write({"tool.c": tool}).replace("setup.py", "import torch\n", probes)

    build = built(append(project, "csrc/demo.c", USES_PNG))

    with zipfile.ZipFile(project.root / "dist" / build["file"]) as wheel:
        assert any(name.startswith("demo_cpu.libs/libpng16-") for name in wheel.namelist())


@pytest.mark.lengthy
def test_pythons_own_libraries_are_not_offered(for_arm):
    absent = "#if __has_include(<openssl/ssl.h>)\n#error this is Python's own\n#endif"

    built(append(for_arm("setuptools"), "csrc/demo.c", absent))


@pytest.mark.lengthy
def test_a_cache_folder_with_a_space_and_a_quote(for_arm, tmp_path):
    project, toolchains = for_arm("setuptools"), tmp_path / "l'autre cache" / "toolchains"
    toolchains.mkdir(parents=True)
    for shared in (toolchains_folder() / "conda", gcc.packages(AARCH64)[0].folder):  # to save time
        (toolchains / shared.name).symlink_to(shared)
    project.env["TORCHWHEEL_CACHE_DIR"] = str(toolchains.parent)

    assert "glibc 2.28 (emulated)" in built(project)["checked"]


NEW_CXX = """\
#include <filesystem>
#include <random>
#include <sstream>
#include <stdexcept>
extern "C" int modern(float x) {
  volatile __bf16 narrow = x;  // gcc 13 added the helper for this to libgcc
  std::ostringstream text;
  text << std::filesystem::path("a/b").parent_path().string() << (std::random_device().entropy() >= 0);
  try { throw std::runtime_error(text.str()); }
  catch (const std::exception& error) { return error.what() == std::string("a1") && narrow == 2; }
}
"""  # noqa: E501


@pytest.mark.lengthy
def test_new_cxx_runs_on_the_oldest_system(for_arm):
    project = for_arm("cmake").write({"modern.cpp": NEW_CXX})
    append(project, "CMakeLists.txt", "enable_language(CXX)\ntarget_sources(_C PRIVATE modern.cpp)")
    append(project, "smoke.py", "import ctypes; assert demo.library.modern(ctypes.c_float(2))")

    assert "glibc 2.28 (emulated)" in built(project)["checked"]


@pytest.mark.lengthy
def test_native_stands_for_the_oldest_processor(for_arm):
    refuses = "#ifdef __ARM_FEATURE_ATOMICS\n#error newer\n#endif\n"
    source = f"// -march=native -mtune=native -mcpu=native\n{refuses}{SOURCE}"

    build = built(for_arm(keys='march-native = "x86-64-v3"').write({"src/demo/_C.c": source}))

    assert not any("tunes the wheel" in note for note in build["notes"])


@pytest.mark.lengthy
def test_native_tuning_leaves_a_chosen_march(for_arm):
    needs_it = "#ifndef __ARM_FEATURE_ATOMICS\n#error older\n#endif\n"

    built(
        for_arm().write({"src/demo/_C.c": f"// -march=armv8.2-a -mcpu=native\n{needs_it}{SOURCE}"})
    )


@pytest.mark.lengthy
def test_the_oldest_processor_is_armv8_0(for_arm):
    project = for_arm(keys='require-checks = "old-cpu"')
    assert "the oldest processor, cortex-a72 (emulated)" in built(project)["checked"]

    project.write(at_load("sdot v0.4s, v1.16b, v2.16b", "armv8.2-a+dotprod"))
    text = project.run("build", status=1).text

    assert "demo/_C.so runs an instruction of newer processors" in text
    assert "getauxval" in text


@pytest.mark.lengthy
def test_a_lock_holds_for_both_processors_programs(for_arm):
    project = for_arm("cmake", 'libraries = "zlib"')

    project.run("lock")

    (path,) = project.root.glob("locks/pylock.cpu-torch2130-cp3*-aarch64.toml")
    lock = tomllib.loads(path.read_text())
    assert lock["environments"] == ["sys_platform == 'linux' and platform_machine == 'aarch64'"]
    wheels = {it["name"]: json.dumps(it.get("wheels")) for it in lock["packages"]}
    assert "aarch64" in wheels["torch"]
    assert "x86_64" not in wheels["torch"]
    assert "gxx_impl_linux-aarch64" in str(lock["tool"]["torchwheel"]["pins"]["compiler"])
    assert built(project, "--locked")["locked"]
    assert built(project, "--locked", "--force", "--offline")["locked"]


def needs(project, status=0):
    (cell,) = project.run("doctor", "--json", status=status).json["cells"]
    return {need["name"]: need["source"] or need["error"] for need in cell["needs"]}


def test_doctor_knows_what_crossing_needs(for_arm):
    found = needs(for_arm())

    assert found["emulator"].startswith("qemu for aarch64 from conda-forge")
    assert "aarch64" in found["compiler"]
    assert "aarch64" in found["python"]


@pytest.mark.lengthy
def test_a_newer_manylinux_has_its_compiler_and_emulator(for_arm):
    found = needs(for_arm(keys='manylinux = "2_34"'))

    assert found["compiler"].startswith("gcc for glibc 2.34 on aarch64")
    assert found["emulator"].startswith("qemu for aarch64")


def test_the_hosts_compiler_does_not_cross(project, index):
    project.configure('platforms = "aarch64"')

    assert "select '*-x86_64' on this one" in project.refusal()
    assert (
        "only the managed toolchain cross-compiles" in needs(project, status=1)["compiler"]["cause"]
    )
    assert not [request for request in index.requests if request.endswith(".whl")]


def test_cuda_12_is_refused_before_any_download(for_arm, index):
    project = for_arm().replace("torchwheel.toml", "targets.cpu", "targets.cu128")
    stub_torch_for_arm(index.variant("cu128"), variant="cu128")

    assert 'exclude = ["cu128-*-aarch64"]' in project.refusal()
    assert not [request for request in index.requests if request.endswith(".whl")]


def test_the_default_indexs_torch_is_judged_by_its_build_for_aarch64(for_arm, index):
    marker = "nvidia-cuda-runtime-cu12==12.8.90; platform_machine == 'x86_64'"
    make_wheel(index.default, "nvidia-cuda-runtime-cu12", "12.8.90")
    make_wheel(index.default, "torch", "2.10.0", requires=[marker])
    project = for_arm().replace("torchwheel.toml", "2.13.0", "2.10.0")
    project.env["TORCHWHEEL_TORCH_INDEX"] = "pypi"
    assert needs(project)["torch"].startswith("2.10.0+cpu from the default index")

    project.replace("torchwheel.toml", "targets.cpu", "targets.cu130")

    cause = needs(project, status=1)["torch"]["cause"]
    assert "for aarch64, the default index's torch 2.10.0 is the cpu variant" in cause


@pytest.mark.lengthy
def test_a_project_without_the_key_installs_nothing_for_it(tmp_path, stub_env):
    project = managed_project(tmp_path / "project", stub_env, CMAKE)
    project.run("build")

    assert "aarch64" not in project.logs()
    assert "emulator" not in needs(project)
