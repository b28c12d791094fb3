"""Builds for ROCm and XPU, with stub torches and toolkits that only answer questions."""

import json
import os
import shutil

import pytest

from support.other_gpus import (
    SOURCE_WITH_SYCL_CODE,
    named_library,
    other_torch,
    source_with_gfx_code,
    stub_oneapi,
    stub_rocm,
)
from support.projects import SOURCE
from support.stubs import make_wheel, script, stub_companion, stub_toolkit, write_files

TELLS_ENV = 'before-build = ["sh", "-c", "env > src/demo/env.txt"]'
ARCHS = 'archs = ["gfx942", "gfx90a:xnack-"]'
pytestmark = pytest.mark.skipif(
    any(map(shutil.which, ("hipcc", "icpx", "ocloc")))
    or any(map(os.path.lexists, ("/opt/rocm", "/opt/intel/oneapi"))),
    reason="this machine's own ROCm or oneAPI would be found",
)


def configure(project, target, keys="", target_keys=""):
    text = f'torch = "2.13.0"\n{keys}\n[targets.{target}]\n{target_keys}\n'
    return project.write({"torchwheel.toml": text})


def linking(folder, *sonames):
    """The line that has the backend link libraries of the toolkit."""
    write_files(folder, {name: named_library(name) for name in sonames})
    files = " ".join(f"'{folder / name}'" for name in sonames)
    return f"// -Wl,--no-as-needed {files} '-Wl,-rpath,{folder}'\n"


def outcomes(build):
    return {it["id"]: it.get("reason", it["outcome"]) for it in build["checks"]}


@pytest.fixture
def rocm_project(project, index, tmp_path):
    other_torch(index.variant("rocm7.1"))
    project.env["ROCM_PATH"] = str(home := stub_rocm(tmp_path / "rocm"))
    code = source_with_gfx_code(["gfx90a:xnack-", "gfx942"])
    project.write({"src/demo/_C.c": linking(home / "lib", "libamdhip64.so.7") + SOURCE + code})
    return configure(project, "rocm7.1", TELLS_ENV, ARCHS)


@pytest.fixture
def xpu_project(project, index, tmp_path):
    runtime = {"torch/lib/libintlc.so": named_library("libintlc.so.5")}
    other_torch(index.variant("xpu"), "xpu", files=runtime)
    project.env["CMPLR_ROOT"] = str(home := stub_oneapi(tmp_path / "oneapi"))
    links = linking(home / "lib", "libsycl.so.8", "libintlc.so.5")
    project.write({"src/demo/_C.c": links + SOURCE + SOURCE_WITH_SYCL_CODE})
    return configure(project, "xpu", f'{TELLS_ENV}\ntest-command = "true"', 'archs = ["pvc"]')


def test_a_rocm_wheel_from_its_own_index_to_a_static_one(rocm_project, index, tmp_path):
    """The default index has placeholders of the names that only ROCm's really has."""
    project, own = rocm_project, index.variant("rocm7.1")
    other_torch(own, requires=["triton-rocm==3.7.1", "rocm[libraries]", "sympy", "wheel"])
    make_wheel(own, "triton-rocm", "3.7.1")
    make_wheel(own, "rocm", "7.1.1", requires=['rocm-sdk-core; extra == "libraries"'])
    stub_companion(own, "torchvision", "0.28.0", "rocm7.1", requires=["torch==2.13.0"])
    for name, there, on_pypi in (("rocm-sdk-core", "7.1.1", "99"), ("sympy", "0.1", "1.14")):
        make_wheel(own, name, there)
        make_wheel(index.default, name, on_pypi)
    configure(project, "rocm7.1", f'{TELLS_ENV}\ncompanions = "torchvision"', ARCHS)

    project.run("lock")
    (build,) = project.run("build", "--locked", "--json", PYTORCH_ROCM_ARCH="gfx803").json["builds"]

    assert (build["distribution"], build["torch"]) == ("demo-rocm7.1", "2.13.0+rocm7.1")
    assert project.dist()[0].startswith("demo_rocm7_1-1.0-")
    assert (outcomes(build)["audit"], outcomes(build)["gpu"]) == ("passed", "no GPU here")
    installed = {it.stem for it in project.work("build-env").glob("lib/*/*/*.dist-info")}
    assert {"triton_rocm-3.7.1", "rocm_sdk_core-7.1.1", "sympy-1.14"} <= installed
    assert "torchvision-0.28.0+rocm7.1" in installed
    told = set(project.member("env.txt").splitlines())
    assert {"PYTORCH_ROCM_ARCH=gfx90a:xnack-;gfx942", f"ROCM_HOME={tmp_path}/rocm"} <= told
    assert "libamdhip64" not in project.member("RECORD")
    assert json.loads(project.member("torchwheel.json"))["torch_index"].endswith("/whl/rocm7.1")

    project.run("index", tmp_path / "site")
    assert len(list(tmp_path.glob("site/rocm7.1/demo-rocm7-1/*.whl"))) == 1
    assert "gfx942" in (tmp_path / "site/index.html").read_text()


@pytest.mark.lengthy
def test_a_build_is_held_to_its_archs(rocm_project):
    configure(rocm_project, "rocm7.1", target_keys='archs = ["gfx942", "gfx1100"]')
    assert "missing-arch: demo/_C.so lacks gfx1100 in 1 of" in rocm_project.refusal()
    assert "no-device-code" in rocm_project.write({"src/demo/_C.c": SOURCE}).refusal()


@pytest.mark.lengthy
def test_the_gpu_check_goes_by_the_gfx_arch(rocm_project):
    configure(rocm_project, "rocm7.1", 'smoke = "smoke.py"', ARCHS)
    rocm_project.write({"smoke.py": "import torch\nassert torch._gpu != 'gfx1100'\n"})
    (build,) = rocm_project.run("build", "--json", STUB_GPU="gfx1100").json["builds"]
    assert outcomes(build)["gpu"] == "`archs` has no code for this GPU, gfx1100"

    del rocm_project.env["ROCM_PATH"]  # a machine with a GPU need have no compiler
    (build,) = rocm_project.run("test", "--json", STUB_GPU="gfx90a:sramecc+:xnack-").json["builds"]
    assert {"id": "gpu", "outcome": "passed"}.items() <= build["checks"][-1].items()


def test_a_torch_that_is_not_what_its_label_says_is_refused(rocm_project, index):
    other_torch(index.variant("rocm7.1"), hip="6.4.43482")
    assert "needs torch 2.13.0+rocm7.1, but" in (text := rocm_project.refusal())
    assert "gave 2.13.0+rocm6.4" in text


@pytest.mark.parametrize(
    ("target", "home", "words"),
    [
        ("rocm7.1", None, "this machine has no hipcc"),
        ("rocm7.1", "empty", "which has no bin/hipcc"),
        ("rocm7.1", "6.4.3", "is ROCm 6.4.3, but torch 2.13.0+rocm7.1 has ROCm 7.1"),
        ("xpu", None, "this machine has no icpx"),
    ],
)
def test_doctor_and_a_build_say_the_same_of_what_is_missing(
    project, index, tmp_path, target, home, words
):
    other_torch(index.variant(target), target)
    configure(project, target)
    if home:
        project.env["ROCM_PATH"] = str(tmp_path if home == "empty" else stub_rocm(tmp_path, home))
    assert words in project.run("doctor", status=1).text
    assert words in project.refusal()
    assert not [path for path in index.requests if path.endswith(".whl")]


@pytest.mark.lengthy
def test_a_hipcc_on_the_path_will_do_and_is_asked_about_the_archs(rocm_project, tmp_path):
    refusal = "echo \"clang++: error: invalid target ID 'gfx942'; format is\"; exit 1"
    home = stub_rocm(tmp_path / "other", "7.0.2", refusal)
    del rocm_project.env["ROCM_PATH"]
    rocm_project.env["PATH"] += f":{home}/bin"
    assert "torch has 7.1; that usually works" in rocm_project.run("doctor").text
    assert "hipcc 7.0.2 cannot compile for arch gfx942" in rocm_project.refusal()


def test_a_cpu_build_sees_neither_toolkit_though_they_share_a_folder(project, tmp_path):
    home = stub_rocm(stub_toolkit(tmp_path / "usr"))
    look = "! command -v hipcc && ! command -v nvcc && test -z $ROCM_PATH"
    project.configure(f'before-build = ["sh", "-c", "{look}"]')
    project.run("build", PATH=f"{home}/bin:{project.env['PATH']}", ROCM_PATH=home)


def test_a_target_with_no_gpu_code_needs_no_compiler(project, index):
    """Its torch's index is a company's, which holds nothing else."""
    other_torch(index.variant("rocm7.1"), requires=["triton-rocm==3.7.1"])
    make_wheel(index.default, "triton-rocm", "3.7.1")
    configure(project, "rocm7.1", 'waive = ["no-device-code"]')
    assert "none is needed" in project.run("doctor").text
    assert "it is built without hipcc" in project.run("build").text


def test_a_compiler_that_tells_no_version_will_do(project, index, tmp_path):
    other_torch(index.variant("rocm7.1"))
    hipcc = script(tmp_path / "bin/hipcc", "exit 0")
    configure(project, "rocm7.1").env["ROCM_PATH"] = str(tmp_path)
    assert "of no known version" in project.run("doctor").text
    script(hipcc, "exit 1")
    assert "--version` fails" in project.run("doctor", status=1).text


def test_an_xpu_wheel(xpu_project):
    (build,) = xpu_project.run("build", "--json", STUB_GPU="Arc B580").json["builds"]
    assert (build["distribution"], build["torch"]) == ("demo-xpu", "2.13.0+xpu")
    assert outcomes(build)["gpu"] == "passed"
    assert "TORCH_XPU_ARCH_LIST=pvc" in xpu_project.member("env.txt").splitlines()
    assert ".libs" not in xpu_project.member("RECORD")


def test_an_icpx_of_another_year_than_torchs_is_refused(xpu_project, tmp_path):
    stub_oneapi(tmp_path / "oneapi", "2026.0.0")
    assert "is oneAPI 2026.0.0, but torch 2.13.0+xpu has 2025.3" in xpu_project.refusal()


@pytest.mark.lengthy
def test_named_archs_take_ocloc(xpu_project, tmp_path):
    refusal = "echo 'Failed to parse target : pvc - invalid device:'; exit 1"
    stub_oneapi(tmp_path / "oneapi", compiles=refusal)
    assert "ocloc cannot compile for arch pvc" in xpu_project.refusal()
    (tmp_path / "oneapi/bin/ocloc").unlink()
    assert "this machine has no ocloc" in xpu_project.run("doctor", status=1).text
    assert "there is no ocloc" in configure(xpu_project, "xpu").run("doctor").text
